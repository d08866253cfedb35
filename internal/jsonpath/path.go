// Package jsonpath reads values from JSON documents by gjson paths. Message keys, matchers and
// the named fields of Wasm modules all use it, so a path means the same everywhere.
package jsonpath

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
)

// A Path is a gjson path. It is safe for concurrent use.
type Path struct {
	path    string
	members []string // the plain names that it starts with
	isType  bool
}

var (
	// otherSyntax matches the JSONPath and jq spellings, which gjson reads as member names.
	otherSyntax = regexp.MustCompile(`^\$($|[.\[])|^\.\w|^[\w.-]*\w\[(\d+|\*)]`)
	subscript   = regexp.MustCompile(`\[(?:(\d+)|'([^']*)'|"([^"]*)"|\*)]`)
)

// Compile checks path, such as "order.lines.0.sku".
func Compile(path string) (*Path, error) {
	if strings.TrimSpace(path) == "" {
		return nil, errors.New("JSON path is empty")
	}
	if otherSyntax.MatchString(path) {
		return nil, fmt.Errorf("JSON path %q is not in gjson syntax: %s", path, suggestion(path))
	}
	return &Path{path, leadingMembers(path), strings.TrimPrefix(path, `\`) == "@type"}, nil
}

// suggestion says how to write a JSONPath or jq path in gjson's syntax.
func suggestion(path string) string {
	path = subscript.ReplaceAllStringFunc(strings.TrimPrefix(path, "$"), func(s string) string {
		if s == "[*]" {
			return ".#"
		}
		return "." + gjson.Escape(strings.Join(subscript.FindStringSubmatch(s)[1:], ""))
	})
	switch {
	case path == "":
		return "write @this"
	case strings.Contains(path, "..") || strings.Contains(path, "["):
		return `write members as order.id, and filters as lines.#(sku=="A1").qty`
	}
	return "write " + strings.TrimPrefix(path, ".")
}

// unboundedSyntax matches a wildcard, and any place where a modifier, a multipath or a literal
// could start.
var unboundedSyntax = regexp.MustCompile(`(^|[^\w\\])[@\[{]|![^=%]|\*`)

// Passes estimates how many times the path reads or copies a document. Evaluation can't be
// interrupted, so the cost of an untrusted path must be known beforehand. bounded is false if
// there is no such estimate: each [@this,@this], for example, doubles the value.
func (p *Path) Passes() (n int, bounded bool) {
	const textPerPass = 32 // the path itself is read again at each element
	n = 1 + strings.Count(p.path, "#") + strings.Count(p.path, "|") + len(p.path)/textPerPass
	return n, !unboundedSyntax.MatchString(p.path)
}

// Value returns the value at the path: a string unescaped, and anything else
// exactly as written. A null is not found.
func (p *Path) Value(doc Document) (text string, found bool) {
	text, found = p.lookup(doc)
	return strings.Clone(text), found
}

// AppendKey appends the value at the path to dst, with white space trimmed.
// It appends nothing when the value is missing or blank.
func (p *Path) AppendKey(dst, data []byte) ([]byte, error) {
	doc, err := Parse(data)
	if err != nil {
		return dst, err
	}
	text, _ := p.lookup(doc)
	return appendTrimmed(dst, text), nil
}

func appendTrimmed(dst []byte, text string) []byte {
	return append(dst, strings.Trim(text, " \t\r\n")...)
}

// lookup is Value without the copy.
func (p *Path) lookup(doc Document) (text string, found bool) {
	switch result := gjson.Get(doc.text, p.path); result.Type {
	case gjson.Null:
		return "", false
	case gjson.String:
		return result.Str, true
	default:
		return result.Raw, true
	}
}
