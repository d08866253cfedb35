// Package codec is the contract between package schema and the formats, and what the formats share.
package codec

import (
	"fmt"
	"strings"
)

// The formats, as the registry's API spells them.
const (
	Avro     = "AVRO"
	Protobuf = "PROTOBUF"
	JSON     = "JSON"
)

// Limits that every format keeps.
const (
	// MaxDepth is how deep a schema or a value may nest.
	MaxDepth = 200
	// MaxJSONBytes is how large a value may become as JSON.
	MaxJSONBytes = 64 << 20
)

// TypeMember is the JSON member that names a record, where the schema allows several.
const TypeMember = "@type"

// A Source is a schema's text. Its references have no cycle, and one that is reached in several ways is one Source.
type Source struct {
	Text       string
	References []Reference
}

// A Reference is a schema that another one uses, under that name.
type Reference struct {
	Name string
	*Source
}

// A Format is one kind of schema.
type Format struct {
	// Compile reads a schema. It reads no file and makes no request.
	Compile func(*Source) (Schema, error)
	// NameOf, if set, returns the full name of the record that a Go value is, or "".
	NameOf func(v any) string
}

// A Schema has one Type or, in Protobuf, one for each message. Schemas and Types are safe for concurrent use.
type Schema interface {
	// TypeAt reads what picks a Type at the start of data, which is nothing except in Protobuf.
	// It allocates nothing, and returns the same Type for the same choice.
	TypeAt(data []byte) (t Type, length int, err error)
	// TypeNamed returns the Type with that full name, or for "" the first, and what TypeAt reads for it.
	// For an Avro union of records, the name may be one of theirs.
	TypeNamed(name string) (t Type, choice []byte, err error)
}

// A Type encodes and decodes the data that follows the frame. Its errors are *FieldError where a
// field is at fault, and quote nothing from a value.
type Type interface {
	// Name is the full name of the record or message, a JSON schema's title, or "".
	Name() string
	// AppendJSON appends data as valid JSON in UTF-8. With a path, it may leave out the members of
	// objects that are neither on the way there nor below it, but still refuses data that is cut short.
	AppendJSON(dst, data []byte, path []string) ([]byte, error)
	// AppendFromJSON appends the encoding of text, which is valid JSON in UTF-8. A TypeMember at
	// its top has already picked this Type, and isn't a field.
	AppendFromJSON(dst, text []byte) ([]byte, error)

	// Decode and AppendFromGo work on Go values of the format's own kind. For any other they
	// return errors.ErrUnsupported itself, and the caller goes by way of JSON.
	Decode(data []byte, v any) error
	AppendFromGo(dst []byte, v any) ([]byte, error)
}

// Formats has the formats that are linked. Each adds itself in its init.
var Formats = map[string]Format{}

// A FieldError says which part of a value doesn't fit its schema.
type FieldError struct {
	// Path is a JSON path, such as "lines.2.quantity", or "" for the whole value.
	Path string
	Err  error
}

func (e *FieldError) Error() string {
	if e.Path == "" {
		return e.Err.Error()
	}
	return fmt.Sprintf("field %.300q: %v", e.Path, e.Err)
}

func (e *FieldError) Unwrap() error { return e.Err }

var pathEscaper = strings.NewReplacer(`\`, `\\`, ".", `\.`)

// In returns err with a member's name or an element's index put before its path.
func In(step string, err error) error {
	step = pathEscaper.Replace(step)
	inner, ok := err.(*FieldError) //nolint:errorlint // one that is wrapped has its path in its text already
	switch {
	case !ok:
		return &FieldError{step, err}
	case inner.Path != "":
		step += "." + inner.Path
	}
	return &FieldError{step, inner.Err}
}
