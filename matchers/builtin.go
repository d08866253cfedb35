package matchers

import (
	"context"
	"fmt"
	"regexp"
	"unicode/utf8"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/jsonpath"
	"github.com/waybill-go/waybill/xmldoc"
)

// Key matches a message whose key is value. A nil key matches nothing.
func Key[V Value](value V) Matcher {
	return newBuiltin("Key", value, func(_ context.Context, m *broker.Message, want string) (bool, error) {
		key, err := m.KeyText()
		return key != nil && string(key) == want, err
	})
}

// Header matches a message whose last header called key holds value. A nil
// header value matches nothing.
func Header[V Value](key string, value V) Matcher {
	return newBuiltin(fmt.Sprintf("Header(%+q)", key), value, func(_ context.Context, m *broker.Message, want string) (bool, error) {
		got, _ := m.Header(key)
		return got != nil && string(got) == want, nil
	})
}

// JSONPath matches a message whose value is JSON and holds value at path, which
// is in gjson's syntax: "order.lines.0.sku". It compares text: a string
// unescaped and anything else as it is written, so "42" matches 42 and "42" but
// not 42.0, and long ids stay exact. A null matches nothing. A value with a schema counts as JSON.
func JSONPath[V Value](path string, value V) (Matcher, error) {
	compiled, err := jsonpath.Compile(path)
	if err != nil {
		return nil, err
	}
	return newBuiltin(fmt.Sprintf("JSONPath(%+q)", path), value, func(_ context.Context, m *broker.Message, want string) (bool, error) {
		match := false
		err := compiled.In(m, func(got string) { match = got == want })
		return match, err
	}), nil
}

// XPath matches a message whose value is XML for which expr is true, as in
// "/Order/@Status = 'CONFIRMED'". Quote a long id: XPath's numbers are floating
// point. namespaces binds the prefixes in expr, and may be nil.
func XPath(expr string, namespaces map[string]string) (Matcher, error) {
	return newXMLMatcher("XPath", expr, namespaces, "", func(ctx context.Context, path *xmldoc.Path, doc *xmldoc.Document, _ string) (bool, error) {
		return path.Test(ctx, doc)
	})
}

// XPathValue matches a message whose value is XML in which the string value of
// expr is exactly value. With an [Arg], one compiled expression serves every wait.
func XPathValue[V Value](expr string, namespaces map[string]string, value V) (Matcher, error) {
	return newXMLMatcher("XPathValue", expr, namespaces, value, func(ctx context.Context, path *xmldoc.Path, doc *xmldoc.Document, want string) (bool, error) {
		got, found, err := path.Value(ctx, doc)
		return found && got == want, err
	})
}

func newXMLMatcher[V Value](name, expr string, namespaces map[string]string, value V, test func(context.Context, *xmldoc.Path, *xmldoc.Document, string) (bool, error)) (Matcher, error) {
	path, err := xmldoc.Compile(expr, namespaces)
	if err != nil {
		return nil, err
	}
	// fmt prints a map in the order of its keys.
	return newBuiltin(fmt.Sprintf("%s(%+q, %+q)", name, expr, namespaces), value, func(ctx context.Context, m *broker.Message, want string) (bool, error) {
		doc, err := xmldoc.Parse(m.Value)
		if err != nil {
			return false, jsonpath.UnlessMalformed(m, err, xmldoc.ErrMalformed)
		}
		defer doc.Release()
		return test(ctx, path, doc, want)
	}), nil
}

// Regexp matches a message whose value is UTF-8 text, not empty, that contains a match of re.
// It reads a value that has a schema as JSON.
func Regexp(re *regexp.Regexp) Matcher {
	name := "Regexp"
	if isPOSIX(re) {
		name = "RegexpPOSIX"
	}
	return newBuiltin(name, re.String(), func(_ context.Context, m *broker.Message, _ string) (bool, error) {
		text, err := m.Value, error(nil)
		if m.Schema() != nil {
			text, err = m.JSON()
		}
		return err == nil && len(text) > 0 && utf8.Valid(text) && re.Match(text), err
	})
}

// A builtin is any of the matchers in this file. It compares a part of each message with a
// text, which is fixed or comes from the wait's arguments.
type builtin struct {
	text string // what Describe returns
	want operand
	test predicate
}

type predicate func(ctx context.Context, m *broker.Message, want string) (bool, error)

// newBuiltin makes a builtin. subject names what it reads, for Describe.
func newBuiltin[V Value](subject string, value V, test predicate) Matcher {
	return &builtin{subject + " " + describeValue(value), operandOf(value), test}
}

func (b *builtin) Match(ctx context.Context, req Request) ([]Hit, error) {
	want, err := b.want(req.Args)
	if err != nil {
		return nil, err
	}
	return judgeEach(ctx, req, func(m *broker.Message) (Verdict, error) {
		match, err := b.test(ctx, m, want)
		return Verdict{Match: match}, err
	})
}
