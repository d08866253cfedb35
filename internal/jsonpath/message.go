package jsonpath

import (
	"errors"
	"regexp"
	"strings"
	"sync"
	"unsafe"

	"github.com/waybill-go/waybill/broker"
)

// plainMembers matches the names at the start of a path that mean nothing else to gjson.
var plainMembers = regexp.MustCompile(`^([A-Za-z_]\w*(\.|$))+`)

func leadingMembers(path string) []string {
	return strings.FieldsFunc(plainMembers.FindString(path), func(r rune) bool { return r == '.' })
}

// Members returns the plain names that the path starts with, for broker.Schema's AppendJSON.
func (p *Path) Members() []string { return p.members }

// decoded has buffers for the JSON of values with a schema.
var decoded = sync.Pool{New: func() any { return new([]byte) }}

const maxKeptBuffer = 256 << 10

// In calls use with the value at the path in m's value, unless that is missing or null, or m's
// value is malformed. Of a value with a schema it decodes only what the path needs, and the path @type
// finds its record's name. use must not keep text.
func (p *Path) In(m *broker.Message, use func(text string)) error {
	var doc Document
	if s := m.Schema(); s != nil {
		buffer := decoded.Get().(*[]byte)
		defer decoded.Put(buffer)
		text, err := s.AppendJSON((*buffer)[:0], m.Value, p.members...)
		if err != nil {
			return err
		}
		if cap(text) <= maxKeptBuffer {
			*buffer = text
		}
		doc.text = unsafe.String(unsafe.SliceData(text), len(text))
	} else {
		var err error
		if doc, err = Parse(m.Value); err != nil {
			return UnlessMalformed(m, err, ErrMalformed)
		}
	}
	if text, found := p.lookup(doc); found {
		use(text)
	} else if s := m.Schema(); s != nil && p.isType && s.Name() != "" {
		use(s.Name())
	}
	return nil
}

// AppendKeyOf is AppendKey for a message. It appends nothing for a malformed value.
func (p *Path) AppendKeyOf(dst []byte, m *broker.Message) ([]byte, error) {
	err := p.In(m, func(text string) { dst = appendTrimmed(dst, text) })
	return dst, err
}

// ErrNotXML keeps a topic that has moved from XML to a schema from being skipped whole.
var ErrNotXML = errors.New("the value has a schema, and needs a JSON path and not an XPath")

// UnlessMalformed drops a parser's error for a malformed value, which just has nothing at any path.
// It keeps an error for one that may be the awaited message: the parser has refused it, or it names a schema.
func UnlessMalformed(m *broker.Message, err, malformed error) error {
	switch {
	case !errors.Is(err, malformed):
		return err
	case m.Schema() != nil:
		return ErrNotXML
	case m.Framed():
		return broker.ErrNoRegistry
	}
	return nil
}
