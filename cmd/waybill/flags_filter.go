package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"strings"

	"github.com/waybill-go/waybill/internal/xpathquotes"
	"github.com/waybill-go/waybill/matchers"
)

// filterFlags select messages with the built-in matchers. A misspelled filter would never match, and
// await would wait for ever. So each likely spelling either works or is refused.
type filterFlags struct {
	Key      *string  `placeholder:"K" help:"Match only messages with this key."`
	Header   []string `sep:"none" placeholder:"k=v" help:"Match only messages with this header. Repeatable."`
	JSONPath []string `name:"json-path" sep:"none" placeholder:"PATH=VALUE" help:"Match only JSON with this value at this gjson path. Repeatable."`
	XPath    []string `name:"xpath" sep:"none" placeholder:"EXPR" help:"Match only XML for which this is true. Repeatable."`
	namespaceFlags
}

// filters returns a matcher for each flag, cheapest first.
func (f filterFlags) filters(log *slog.Logger) (all []matchers.Matcher, err error) {
	add := func(flag, text string, m matchers.Matcher, fault error) {
		all = append(all, m)
		if fault != nil {
			err = cmp.Or(err, fmt.Errorf("%s %s: %w", flag, text, fault))
		}
	}
	if f.Key != nil {
		m, err := equalTo(*f.Key, func(key string) (matchers.Matcher, error) { return matchers.Key(key), nil })
		add("--key", *f.Key, m, err)
	}
	for _, text := range f.Header {
		m, err := comparison(text, func(name, value string) (matchers.Matcher, error) { return matchers.Header(name, value), nil })
		add("--header", text, m, err)
	}
	for _, text := range f.JSONPath {
		m, err := comparison(text, matchers.JSONPath[string])
		if isNull.MatchString(text) {
			err = errors.New(`a null counts as missing, and matches nothing; for the text, write ="null"`)
		}
		add("--json-path", text, m, err)
	}
	for _, expr := range f.XPath {
		m, err := matchers.XPath(expr, f.namespaces())
		add("--xpath", expr, m, cmp.Or(err, checkQuotes(expr, log)))
	}
	return all, err
}

var (
	// nameAndValue splits at the first = or == outside a gjson query such as #(sku=="a").
	nameAndValue = regexp.MustCompile(`(?s)^((?:\\.|#\((?:"(?:\\.|[^"\\])*"|[^")])*\)|[^=\\])*?)\s*==?\s*(.*)$`)
	// operatorInName and operatorInValue match what the split leaves of >=, =~ and the like.
	operatorInName  = regexp.MustCompile(`(^|[^\\])[!<>~:]$`)
	operatorInValue = regexp.MustCompile(`^([=>~!]|<[=\s\d-])|(&&|\|\||\s(?i:and|or)\s)\s*[\w.-]+\s*[!<>]?=`)
	isNull          = regexp.MustCompile(`=\s*null$`)

	errOperator = errors.New(`only one test for equality fits here: repeat a flag for "and", and use --xpath or --wasm for the rest. ` +
		`If that is the very value, put it in double quotes, inside the shell's single ones`)
)

// comparison parses NAME=VALUE, and builds its matcher.
func comparison(text string, build func(name, value string) (matchers.Matcher, error)) (matchers.Matcher, error) {
	parts := nameAndValue.FindStringSubmatch(strings.TrimLeft(text, " "))
	switch {
	case parts == nil || parts[1] == "":
		return nil, errors.New("want NAME=VALUE; no other comparison fits here")
	case operatorInName.MatchString(parts[1]):
		return nil, errOperator
	case parts[1][0] == '"' || parts[1][0] == '\'':
		return nil, errors.New("write the name without quotes")
	}
	return equalTo(parts[2], func(value string) (matchers.Matcher, error) { return build(parts[1], value) })
}

// equalTo matches a quoted value with or without its quotes, since keys and headers
// that were serialized as JSON do have them.
func equalTo(value string, build func(value string) (matchers.Matcher, error)) (matchers.Matcher, error) {
	bare, quoted := unquote(value)
	if !quoted && operatorInValue.MatchString(value) {
		return nil, errOperator
	}
	asWritten, err := build(value)
	if err != nil || !quoted {
		return asWritten, err
	}
	withoutQuotes, err := build(bare)
	return matchers.Any(withoutQuotes, asWritten), err
}

// unquote reads a JSON string, or text in single quotes.
func unquote(text string) (bare string, quoted bool) {
	if len(text) >= 2 && text[0] == '\'' && strings.IndexByte(text[1:], '\'') == len(text)-2 {
		return text[1 : len(text)-1], true
	}
	if strings.HasPrefix(text, `"`) && json.Unmarshal([]byte(text), &bare) == nil {
		return bare, true
	}
	return text, false
}

// checkQuotes looks for a comparison with unquoted text, as in @Status=Open, often because the shell
// removed the quotes. XPath reads such text as an element's name. Inside a predicate that may be
// meant, so it is a warning there, and an error elsewhere.
func checkQuotes(expr string, log *slog.Logger) error {
	for _, word := range xpathquotes.Missing(expr) {
		advice := fmt.Sprintf("XPath reads %s as an element's name; for text, write \"%[1]s\" inside the shell's single quotes", word.Text)
		if !word.InPredicate {
			return errors.New(advice)
		}
		log.Warn(advice)
	}
	return nil
}
