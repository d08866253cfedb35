package services

import (
	"errors"
	"fmt"

	"github.com/waybill-go/waybill/config"
	"github.com/waybill-go/waybill/internal/xpathquotes"
	"github.com/waybill-go/waybill/matchers"
)

// readFilter returns the matcher of a consumer's filter, or nil. What a filter rejects is committed
// unhandled, so one that could never match is an error.
func readFilter(of mapping) matchers.Matcher {
	if !of.has("filter") {
		return nil
	}
	before := len(of.errs)
	m := of.child("filter", "key", "headers", "json_path", "xpath", "namespaces")
	var all []matchers.Matcher // the cheapest first
	if m.has("key") {
		all = append(all, m.anyOf(m.field("key"), func(key string, source config.Source) (matchers.Matcher, error) {
			m.report("filter.key", key, source)
			return matchers.Key(key), nil
		}))
	}
	for _, f := range m.fields(m.field("headers")) {
		all = append(all, m.anyOf(f, func(value string, source config.Source) (matchers.Matcher, error) {
			m.reportHeader(f.name, value, source)
			return matchers.Header(f.name, value), nil
		}))
	}
	for _, f := range m.fields(m.field("json_path")) {
		all = append(all, m.anyOf(f, func(value string, source config.Source) (matchers.Matcher, error) {
			m.report("filter.json_path."+f.name, value, source)
			return matchers.JSONPath(f.name, value)
		}))
	}
	namespaces := readNamespaces(m)
	if expr := m.text("xpath", ""); expr != "" {
		matcher, err := matchers.XPath(expr, namespaces)
		for _, word := range xpathquotes.Missing(expr) {
			if err == nil && !word.InPredicate {
				err = fmt.Errorf("XPath reads %.100s as an element's name: put text in quotes", word.Text)
			}
		}
		m.check("xpath", err)
		all = append(all, matcher)
	} else if namespaces != nil && !m.has("xpath") {
		m.check("namespaces", errors.New("they bind the prefixes in xpath, and there is none"))
	}
	switch {
	case len(of.errs) > before:
		return nil
	case len(all) == 0:
		of.check("filter", errors.New("want key, headers, json_path or xpath"))
	}
	return matchers.All(all...)
}

// anyOf returns a matcher for a field that has one value, or a list of which any will do.
func (m mapping) anyOf(f field, equalTo func(value string, source config.Source) (matchers.Matcher, error)) matchers.Matcher {
	var choices []matchers.Matcher
	m.values(f, func(value string, source config.Source) {
		if matcher, err := equalTo(value, source); err != nil {
			m.fail(f.line, "%.100s: %v", f.name, err)
		} else {
			choices = append(choices, matcher)
		}
	})
	if len(choices) == 1 {
		return choices[0]
	}
	return matchers.Any(choices...)
}
