package syntax

import (
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/waybill-go/waybill/xmldoc/internal/xmltree"
)

type kind uint8

const (
	end kind = iota
	symbol
	name // with any prefix; the local part may be *
	numeral
	literal // with its quotes
)

type token struct {
	kind kind
	text string
	at   int
}

var (
	numeralPattern = regexp.MustCompile(`^(\d+\.?\d*|\.\d+)`)
	symbolPattern  = regexp.MustCompile(`^(//|::|\.\.|[!<>]=|[-+*=<>|/.@,()\[\]$])`)
	literalPattern = regexp.MustCompile(`^("[^"]*"|'[^']*')`)
)

// scan splits expr into tokens, of which the last is an end.
func scan(expr string) ([]token, error) {
	var tokens []token
	for rest := expr; ; {
		rest = strings.TrimLeft(rest, xmltree.Space)
		t := nextToken(rest)
		t.at = len(expr) - len(rest)
		tokens = append(tokens, t)
		switch {
		case t.kind != end:
			rest = rest[len(t.text):]
		case rest == "":
			return tokens, nil
		case rest[0] == '"' || rest[0] == '\'':
			return nil, errorAt(expr, t.at, "the string is not closed")
		default:
			return nil, errorAt(expr, t.at, "unexpected %.1q", rest)
		}
	}
}

// nextToken returns the token that s starts with, or an end if there is none.
func nextToken(s string) token {
	if n := xmltree.NameLen(s); n > 0 {
		if local, ok := strings.CutPrefix(s[n:], ":"); ok && strings.HasPrefix(local, "*") {
			n += len(":*")
		} else if size := xmltree.NameLen(local); ok && size > 0 {
			n += len(":") + size
		}
		return token{kind: name, text: s[:n]}
	}
	if text := numeralPattern.FindString(s); text != "" {
		return token{kind: numeral, text: text}
	}
	if text := symbolPattern.FindString(s); text != "" {
		return token{kind: symbol, text: text}
	}
	if text := literalPattern.FindString(s); text != "" {
		return token{kind: literal, text: text}
	}
	return token{}
}

func errorAt(expr string, at int, format string, args ...any) error {
	return fmt.Errorf("at character %d: %s", 1+utf8.RuneCountInString(expr[:at]), fmt.Sprintf(format, args...))
}
