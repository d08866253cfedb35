package abi

import (
	"fmt"
	"strings"

	"github.com/waybill-go/waybill/xmldoc"
)

// These bound what a module can make the host compile and keep.
const (
	maxManifest = 16 << 10
	maxFields   = 256
)

// A Manifest gives a guest's kind, the named fields that it reads, and the parts of a message
// that it doesn't need. The host asks for it once, at load.
type Manifest struct {
	Transform  bool // or else it is a matcher
	Omit       Omit
	Fields     []Path
	Namespaces map[string]string
	JSON       xmldoc.JSONOptions
}

// Omit holds the parts of a message that a guest doesn't read.
type Omit struct{ Key, Headers, Value bool }

// A Path selects a field of a message's value.
type Path struct {
	XML  bool // an XPath expression, or else a JSON path
	Expr string
}

// ParseManifest reads entries of the form "name=value\x00".
func ParseManifest(text []byte) (Manifest, error) {
	var m Manifest
	if len(text) > maxManifest {
		return m, fmt.Errorf("the manifest has %d bytes, and at most %d are allowed", len(text), maxManifest)
	}
	for entry := range strings.SplitSeq(string(text), "\x00") {
		name, value, _ := strings.Cut(entry, "=")
		switch prefix, binds := strings.CutPrefix(name, "xmlns:"); {
		case entry == "":
		case entry == "kind=transform":
			m.Transform = true
		case entry == "json-root=keep":
			m.JSON.KeepRoot = true
		case name == "json-array":
			m.JSON.Arrays = append(m.JSON.Arrays, value)
		case name == "json-object":
			m.JSON.Objects = append(m.JSON.Objects, value)
		case entry == "omit=key":
			m.Omit.Key = true
		case entry == "omit=headers":
			m.Omit.Headers = true
		case entry == "omit=value":
			m.Omit.Value = true
		case name == "xpath", name == "json":
			m.Fields = append(m.Fields, Path{XML: name == "xpath", Expr: value})
		case binds:
			if m.Namespaces == nil {
				m.Namespaces = map[string]string{}
			}
			m.Namespaces[prefix] = value
		default:
			return m, fmt.Errorf("unknown manifest entry %.80q: the module may need a later Waybill", entry)
		}
	}
	if len(m.Fields) > maxFields {
		return m, fmt.Errorf("the manifest has %d fields, and at most %d are allowed", len(m.Fields), maxFields)
	}
	return m, nil
}

// ParseFieldNames reads a name for each of count fields, each ended by a NUL. An empty text
// leaves them all without a name.
func ParseFieldNames(text []byte, count int) ([]string, error) {
	if len(text) == 0 {
		return make([]string, count), nil
	}
	if len(text) > maxManifest {
		return nil, fmt.Errorf("the names of the fields have %d bytes, and at most %d are allowed", len(text), maxManifest)
	}
	names := strings.Split(strings.TrimSuffix(string(text), "\x00"), "\x00")
	if len(names) != count {
		return nil, fmt.Errorf("%s gives %d names for %d fields", FieldNames, len(names), count)
	}
	return names, nil
}
