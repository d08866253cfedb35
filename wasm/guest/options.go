package guest

import (
	"slices"
	"strconv"
	"strings"
)

// An Option tells the host what a matcher reads.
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

// A Part is a part of a message that the host can leave out.
type Part string

// The parts that [Omit] takes.
const (
	Key     Part = "key"
	Headers Part = "headers"
	Value   Part = "value"
)

// Omit tells the host not to copy parts that the matcher doesn't read. They arrive as nil.
// Named fields still work when the value is omitted.
func Omit(parts ...Part) Option {
	return func(d *declaration) {
		for _, part := range parts {
			d.add("omit", string(part))
		}
	}
}

// A declaration is what the options build: the manifest for the host, and the names of the
// fields. The host knows a field only by its index.
type declaration struct {
	manifest []byte
	fields   []string
}

func field(name, kind, path string) Option {
	return func(d *declaration) {
		if slices.Contains(d.fields, name) {
			panic("guest: field " + strconv.Quote(name) + " is declared twice")
		}
		d.fields = append(d.fields, name)
		d.add(kind, path)
	}
}

func (d *declaration) add(name, value string) {
	entry := name + "=" + value
	if strings.Contains(entry, "\x00") {
		panic("guest: " + strconv.Quote(entry) + " holds a NUL")
	}
	d.manifest = append(append(d.manifest, entry...), 0)
}

func (d *declaration) fieldIndex(name string) uint32 {
	i := slices.Index(d.fields, name)
	if i < 0 {
		panic("guest: field " + strconv.Quote(name) + " was not declared")
	}
	return uint32(i)
}
