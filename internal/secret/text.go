package secret

import (
	"net/url"
	"regexp"
	"strings"
)

var (
	// One slash is what a path's cleaning leaves of two. A password ends at the last @.
	urlPassword = regexp.MustCompile(`(:/+[^\s:/]*:)\S*@`)
	login       = regexp.MustCompile(`:[^/].*@|://.*:.*@`)
	urlSetting  = regexp.MustCompile(`([?&])([\w.%-]+)=[^\s&]*`)
)

// InArgument reports whether a command's argument may hold a secret, as in user:password@host or token=value.
func InArgument(arg string) bool {
	name, _, valued := strings.Cut(strings.Replace(arg, ":", "=", 1), "=")
	return login.MatchString(arg) || valued && telling.MatchString(name) || Redact(arg) != arg
}

// Redact hides the passwords and secret settings of any URLs in a text, also of malformed ones.
func Redact(text string) string {
	return urlSetting.ReplaceAllStringFunc(urlPassword.ReplaceAllString(text, "${1}"+Hidden+"@"), func(setting string) string {
		parts := urlSetting.FindStringSubmatch(setting)
		if name, _ := url.QueryUnescape(parts[2]); InURL(name) {
			return parts[1] + parts[2] + "=" + Hidden
		}
		return setting
	})
}
