package config

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/waybill-go/waybill/config/internal/configfile"
)

// jaas parses sasl.jaas.config and returns its options. Its login module must fit m.
func (r *keyReader) jaas(m mechanism) map[string]string {
	text := r.text(jaasKey, nil)
	if text == "" {
		return nil
	}
	// Variables are expanded after parsing, so that a quote in a password doesn't end the value.
	// The exception is a variable that holds the whole line.
	written := strings.TrimSpace(r.entries[jaasKey].value)
	wholeLineFromEnv := strings.HasPrefix(written, "${")
	if wholeLineFromEnv {
		written = text
	}
	class, options, err := parseJAAS(written)
	if err != nil {
		r.fail(jaasKey, "%v", err)
	} else if !m.fits(class) {
		r.fail(jaasKey, "%s %s needs %s", mechanismKey, strings.ToUpper(string(m.Mechanism)), m.modules[0])
	}
	var env configfile.Expander
	for name, value := range options {
		if !wholeLineFromEnv {
			options[name], _, _ = env.Expand(value) // r.text above has reported any error
		}
		if strings.HasPrefix(value, "encrypted:") {
			r.fail(jaasKey, encryptedReason)
		}
	}
	return options
}

// These follow java.io.StreamTokenizer, which Kafka reads the line with. Any slash outside quotes
// starts a comment, and the end of a line closes a quote. A bare word may have more kinds of punctuation than in Java.
var (
	jaasLexeme = regexp.MustCompile(`(?s)/\*.*?(?:\*/|$)|/[^\r\n]*|"((?:[^"\\\r\n]|\\.)*)("?)|'((?:[^'\\\r\n]|\\.)*)('?)|[=;]|[^\x00- "'/=;]+`)
	jaasEscape = regexp.MustCompile(`(?s)\\([0-3][0-7]{0,2}|[4-7][0-7]?|.)`)
	jaasFlag   = regexp.MustCompile(`^(?i:required|requisite|sufficient|optional)$`)
)

const maxJAASTokens = 1000

// A jaasToken is a word, a quoted text, or one of the signs = and ;.
type jaasToken struct {
	text         string
	sign, quoted bool
}

// scanJAAS splits text into tokens. It also reports whether the text ends inside a comment or a quote,
// which may have swallowed the final semicolon.
func scanJAAS(text string) (tokens []jaasToken, unterminated bool) {
	matches := jaasLexeme.FindAllStringSubmatch(text, maxJAASTokens+1)
	if len(matches) > maxJAASTokens {
		return nil, false // parseJAAS's error for too few tokens also gives the limit
	}
	for _, match := range matches {
		// The groups are the text and the closing quote, of a double-quoted or else a single-quoted value.
		quotedText, closingQuote := match[1]+match[3], match[2]+match[4]
		unterminated = false
		switch match[0][0] {
		case '/':
			unterminated = true
		case '"', '\'':
			tokens = append(tokens, jaasToken{text: jaasEscape.ReplaceAllStringFunc(quotedText, unescapeJAAS), quoted: true})
			unterminated = closingQuote == ""
		default:
			tokens = append(tokens, jaasToken{text: match[0], sign: match[0] == "=" || match[0] == ";"})
		}
	}
	return tokens, unterminated
}

// parseJAAS reads one login module. Its errors quote nothing, since any part may be a password.
func parseJAAS(text string) (class string, options map[string]string, err error) {
	equals, semicolon := jaasToken{text: "=", sign: true}, jaasToken{text: ";", sign: true}
	tokens, unterminated := scanJAAS(text)
	if len(tokens) < 2 || !jaasFlag.MatchString(tokens[1].text) {
		return "", nil, fmt.Errorf(`want <login module> required name="value" ...; in up to %d words`, maxJAASTokens)
	}
	class, tokens, options = tokens[0].text, tokens[2:], map[string]string{}
	for ; len(tokens) > 0 && tokens[0] != semicolon; tokens = tokens[3:] {
		if len(tokens) < 3 || tokens[0].sign || tokens[1] != equals || tokens[2].sign ||
			!tokens[2].quoted && strings.ContainsAny(tokens[2].text, "“”„‘’") {
			return "", nil, fmt.Errorf(`after option %d, want name="value" in straight quotes, or a final ;`, len(options))
		}
		options[tokens[0].text] = tokens[2].text
	}
	switch {
	case len(tokens) > 1:
		return "", nil, errors.New("there is text after the first ;, and a client has only one login module")
	case len(tokens) == 0 && unterminated:
		return "", nil, errors.New("there is no final ;: close the last quote, or put a value with / in quotes, since / starts a comment")
	}
	return class, options, nil
}

func unescapeJAAS(escape string) string {
	if code, err := strconv.ParseUint(escape[1:], 8, 8); err == nil {
		return string(rune(code))
	}
	if i := strings.Index("abfnrtv", escape[1:]); i >= 0 {
		return "\a\b\f\n\r\t\v"[i : i+1]
	}
	return escape[1:]
}
