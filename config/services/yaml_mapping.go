package services

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/waybill-go/waybill/config"
	"github.com/waybill-go/waybill/config/internal/configfile"
	"github.com/waybill-go/waybill/internal/secret"
)

// A mapping gives typed access to the fields of one YAML mapping, such as a service. Each field that
// is read is added to the report of settings. Errors are recorded in the document.
type mapping struct {
	*document
	prefix   string // before each name in errors and the report, such as "json."
	given    map[string]field
	settings *[]config.Setting
}

// mapping returns the mapping that is the value of a field. It records an error for each name that
// isn't in known.
func (d *document) mapping(of field, prefix string, settings *[]config.Setting, known ...string) mapping {
	m := mapping{d, prefix, map[string]field{}, settings}
	for _, f := range d.fields(of) {
		if slices.Contains(known, f.name) {
			m.given[f.name] = field{prefix + f.name, f.line, f.value}
		} else if !strings.HasPrefix(f.name, "x-") && !d.tooManyErrors() { // fields named x-... are free, to hold anchors
			d.fail(f.line, "%s", configfile.Unknown("field", f.name, known))
		}
	}
	return m
}

// child returns the mapping in a field. It is empty if the field is missing.
func (m mapping) child(name string, known ...string) mapping {
	return m.mapping(m.field(name), name+".", m.settings, known...)
}

func (m mapping) has(name string) bool { return m.given[name].value != nil }

func (m mapping) field(name string) field {
	if !m.has(name) {
		return field{value: &yaml.Node{Tag: "!!null"}}
	}
	return m.given[name]
}

// check records err, if there is one, at the field's line.
func (m mapping) check(name string, err error) {
	if err != nil {
		m.fail(m.given[name].line, "%s: %v", m.prefix+name, err)
	}
}

// report adds a setting to the report.
func (m mapping) report(key, value string, source config.Source) {
	if strings.ContainsFunc(value, func(r rune) bool { return !unicode.IsPrint(r) }) {
		value = strconv.Quote(value)
	}
	*m.settings = append(*m.settings, config.Setting{Key: key, Value: value, Source: source})
}

// reportHeader adds a header to the report, without its value if that may be a secret.
func (m mapping) reportHeader(name, value string, source config.Source) {
	if source.Env != nil || secret.InHeader(name) {
		value = secret.Hidden
	}
	m.report(m.prefix+"headers."+name, value, source)
}

// scalar returns a value as it is written, with its variables expanded. After an error it returns
// false.
func (d *document) scalar(f field) (string, config.Source, bool) {
	text, env, err := d.env.Expand(f.value.Value)
	switch {
	case f.value.Kind != yaml.ScalarNode:
		d.fail(f.line, "%s: want one value; put it in quotes if it has { } [ ] or a colon", f.name)
	case f.value.Tag == "!!null":
		d.fail(f.line, "%s: no value; put it in quotes if it is null or starts with #", f.name)
	case !strings.HasPrefix(f.value.Tag, "!!") || f.value.Tag == "!!binary":
		d.fail(f.line, "%s: tags are not read; put a value that starts with ! in quotes", f.name)
	case err != nil:
		d.fail(f.line, "%s: %v", f.name, err)
	default:
		return text, config.Source{File: d.file, Line: f.line, Env: env}, true
	}
	return "", config.Source{}, false
}

// text returns a field's value, or "" if it is missing. defaultValue then goes in the report, unless
// it is "".
func (m mapping) text(name, defaultValue string) string {
	if !m.has(name) {
		if defaultValue != "" {
			m.report(m.prefix+name, defaultValue, config.Source{})
		}
		return ""
	}
	text, source, ok := m.scalar(m.given[name])
	if ok && text == "" {
		m.fail(source.Line, "%s: the value is empty", m.prefix+name)
	}
	m.report(m.prefix+name, text, source)
	return text
}

// texts calls each for every value of a field, which is a list or a single value.
func (d *document) texts(f field, each func(text string, source config.Source)) {
	for _, item := range listItems(f.value) {
		if text, source, ok := d.scalar(field{f.name, max(item.Line, f.line), item}); ok {
			each(text, source)
		}
	}
}

// values is texts for a field that needs at least one value.
func (d *document) values(f field, each func(text string, source config.Source)) {
	if len(listItems(f.value)) == 0 {
		d.fail(f.line, "%.100s: the list is empty", f.name)
	}
	d.texts(f, each)
}

// oneOf returns a field's value, which is one of the choices in any case, or "" if it is missing or invalid.
func oneOf[T ~string](m mapping, name string, defaultValue T, choices ...T) T {
	text := T(strings.ToLower(m.text(name, string(defaultValue))))
	if text != "" && !slices.Contains(choices, text) {
		m.check(name, fmt.Errorf("want one of %v", choices))
		return ""
	}
	return text
}

func (m mapping) flag(name string, defaultValue bool) bool {
	switch strings.ToLower(m.text(name, strconv.FormatBool(defaultValue))) {
	case "true", "yes", "y", "on":
		return true
	case "false", "no", "n", "off":
		return false
	case "":
	default:
		m.check(name, errors.New("want true or false"))
	}
	return defaultValue
}

// number returns a field's value, which must be at least lowest, or nil if it is missing or invalid.
func (m mapping) number(name string, lowest int64) *int32 {
	text := m.text(name, "")
	if n, err := strconv.ParseInt(text, 10, 32); err == nil && n >= lowest {
		return new(int32(n))
	} else if text != "" {
		m.check(name, fmt.Errorf("want a whole number from %d to %d", lowest, math.MaxInt32))
	}
	return nil
}

// count returns a field's value, which must be at least 1, or 0 if it is missing or invalid.
func (m mapping) count(name string) int {
	if n := m.number(name, 1); n != nil {
		return int(*n)
	}
	return 0
}

func (m mapping) duration(name string) time.Duration {
	text := m.text(name, "")
	d, err := time.ParseDuration(text)
	if text != "" && (err != nil || d <= 0) {
		m.check(name, errors.New("want a duration such as 30s"))
	}
	return d
}
