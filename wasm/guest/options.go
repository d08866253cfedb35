package guest

import (
	"slices"
	"strconv"
	"strings"
)

// An Option tells the host what a matcher or transform reads.
type Option func(*declaration)

// XPath declares a field for [Message.Field]: the string value of an XPath 1.0
// expression on the message's value. The host parses XML far faster than a
// module can.
func XPath(name, expr string) Option { return field(name, "xpath", expr) }

// JSONPath declares a field for [Message.Field]: what a path such as
// "order.lines.0.sku" finds in the message's value. A string arrives unescaped,
// anything else as it is written, and null is absent.
func JSONPath(name, path string) Option { return field(name, "json", path) }

// Namespace binds a prefix for every [XPath] field. Without bindings, a name
// matches as the document spells it.
func Namespace(prefix, uri string) Option {
	return func(d *declaration) { d.add("xmlns:"+prefix, uri) }
}

// JSONKeepRoot makes [Message.JSON] wrap an XML document in an object with its root element's name.
func JSONKeepRoot() Option {
	return func(d *declaration) { d.add("json-root", "keep") }
}

// JSONArray makes [Message.JSON] put the elements at a path, such as "Order/Notes/Note", in an
// array even when there is only one.
func JSONArray(path string) Option {
	return func(d *declaration) { d.add("json-array", path) }
}

// JSONObject makes [Message.JSON] give the elements at a path as objects even when they hold only
// text, and in an array only when they are repeated.
func JSONObject(path string) Option {
	return func(d *declaration) { d.add("json-object", path) }
}

// A Part is a part of a message that the host can leave out.
type Part string

// The parts that [Omit] takes.
const (
	Key     Part = "key"
	Headers Part = "headers"
	Value   Part = "value"
)

// Omit tells the host not to copy parts that the function doesn't read. Named fields and
// [Message.JSON] still work when the value is omitted.
//
// A matcher gets nil for them. A transform gets a nil key, and placeholders for the others: an
// empty value, and one header without a name. In an [Output], each stands for the input's own.
func Omit(parts ...Part) Option {
	return func(d *declaration) {
		for _, part := range parts {
			d.add("omit", string(part))
			d.omitsValue = d.omitsValue || part == Value
			d.omitsHeaders = d.omitsHeaders || part == Headers
		}
	}
}

// A declaration is what the options build: the manifest for the host, and the names of the
// fields. A field is asked for by its index.
type declaration struct {
	manifest   []byte
	fields     []string
	fieldNames []byte // fields, as the host reads them

	omitsValue, omitsHeaders bool
}

func field(name, kind, path string) Option {
	return func(d *declaration) {
		if slices.Contains(d.fields, name) {
			panic("guest: field " + strconv.Quote(name) + " is declared twice")
		}
		d.fields = append(d.fields, name)
		d.fieldNames = appendEntry(d.fieldNames, name)
		d.add(kind, path)
	}
}

func (d *declaration) add(name, value string) {
	d.manifest = appendEntry(d.manifest, name+"="+value)
}

func appendEntry(list []byte, entry string) []byte {
	if strings.Contains(entry, "\x00") {
		panic("guest: " + strconv.Quote(entry) + " holds a NUL")
	}
	return append(append(list, entry...), 0)
}

func (d *declaration) fieldIndex(name string) uint32 {
	i := slices.Index(d.fields, name)
	if i < 0 {
		panic("field " + strconv.Quote(name) + " was not declared")
	}
	return uint32(i)
}
