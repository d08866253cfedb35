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
	"github.com/waybill-go/waybill/config/internal/conftext"
)

// A section hands out the fields of one mapping, and reports each as a setting.
type section struct {
	*document
	prefix   string
	given    map[string]field
	settings *[]config.Setting
}

// section refuses the fields that are not among known.
func (d *document) section(of field, prefix string, settings *[]config.Setting, known ...string) section {
	s := section{d, prefix, map[string]field{}, settings}
	for _, f := range d.fields(of) {
		if slices.Contains(known, f.name) {
			s.given[f.name] = field{prefix + f.name, f.line, f.value}
		} else if !strings.HasPrefix(f.name, "x-") && !d.exhausted() { // x- is a place for anchors
			d.fail(f.line, "%s", conftext.Unknown("field", f.name, known))
		}
	}
	return s
}

// below returns the section that a field holds, which is empty without the field.
func (s section) below(name string, known ...string) section {
	return s.section(s.field(name), name+".", s.settings, known...)
}

func (s section) has(name string) bool { return s.given[name].value != nil }

func (s section) field(name string) field {
	if !s.has(name) {
		return field{value: &yaml.Node{Tag: "!!null"}}
	}
	return s.given[name]
}

// check records err, if there is one, at the field's line.
func (s section) check(name string, err error) {
	if err != nil {
		s.fail(s.given[name].line, "%s: %v", s.prefix+name, err)
	}
}

func (s section) report(key, value string, source config.Source) {
	if strings.ContainsFunc(value, func(r rune) bool { return !unicode.IsPrint(r) }) {
		value = strconv.Quote(value)
	}
	*s.settings = append(*s.settings, config.Setting{Key: key, Value: value, Source: source})
}

// scalar returns a value as it is written, with the environment's filled in.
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

// text returns a field's value, or "". standard is the default to report, if any.
func (s section) text(name, standard string) string {
	if !s.has(name) {
		if standard != "" {
			s.report(s.prefix+name, standard, config.Source{})
		}
		return ""
	}
	text, source, ok := s.scalar(s.given[name])
	if ok && text == "" {
		s.fail(source.Line, "%s: the value is empty", s.prefix+name)
	}
	s.report(s.prefix+name, text, source)
	return text
}

// texts passes on the values of a field that is a list, or one value.
func (d *document) texts(f field, each func(text string, source config.Source)) {
	for _, item := range items(f.value) {
		if text, source, ok := d.scalar(field{f.name, max(item.Line, f.line), item}); ok {
			each(text, source)
		}
	}
}

func (s section) flag(name string, standard bool) bool {
	switch strings.ToLower(s.text(name, strconv.FormatBool(standard))) {
	case "true", "yes", "y", "on":
		return true
	case "false", "no", "n", "off":
		return false
	case "":
	default:
		s.check(name, errors.New("want true or false"))
	}
	return standard
}

// number returns a whole number of at least least, or nil.
func (s section) number(name string, least int64) *int32 {
	text := s.text(name, "")
	if n, err := strconv.ParseInt(text, 10, 32); err == nil && n >= least {
		return new(int32(n))
	} else if text != "" {
		s.check(name, fmt.Errorf("want a whole number from %d to %d", least, math.MaxInt32))
	}
	return nil
}

func (s section) duration(name string) time.Duration {
	text := s.text(name, "")
	d, err := time.ParseDuration(text)
	if text != "" && (err != nil || d <= 0) {
		s.check(name, errors.New("want a duration such as 30s"))
	}
	return d
}
