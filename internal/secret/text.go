package secret

import (
	"net/url"
	"regexp"
	"slices"
	"strings"
)

var (
	// One slash is what a path's cleaning leaves of two. A password ends at the last @.
	urlPassword = regexp.MustCompile(`:/+[^\s:/]*:(\S*)@`)
	login       = regexp.MustCompile(`:[^/].*@|://.*:.*@`)
	urlSetting  = regexp.MustCompile(`[?&]([^\s?&=]+)=([^\s&]*)`)
)

// InArgument reports whether a command's argument may hold a secret, as in user:password@host or token=value.
func InArgument(arg string) bool {
	name, _, valued := strings.Cut(strings.Replace(arg, ":", "=", 1), "=")
	return login.MatchString(arg) || valued && secretName.MatchString(name) || Redact(arg) != arg
}

// Redact hides the passwords and secret settings of any URLs in a text, also of malformed ones.
func Redact(text string) string {
	// Both kinds are looked for in the original text, because they can overlap: a password may
	// look like a setting, and a setting with an @ like the end of a password.
	var secrets [][]int // the start and end of each
	for _, at := range urlPassword.FindAllStringSubmatchIndex(text, -1) {
		secrets = append(secrets, at[2:4])
	}
	for _, at := range urlSetting.FindAllStringSubmatchIndex(text, -1) {
		if name, _ := url.QueryUnescape(text[at[2]:at[3]]); InURL(name) {
			secrets = append(secrets, at[4:6])
		}
	}
	slices.SortFunc(secrets, slices.Compare)
	var out strings.Builder
	done := 0
	for _, at := range secrets {
		if at[0] > done {
			out.WriteString(text[done:at[0]] + Hidden)
		}
		done = max(done, at[1])
	}
	return out.String() + text[done:]
}
