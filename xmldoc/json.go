package xmldoc

import (
	"errors"

	"github.com/waybill-go/waybill/xmldoc/internal/xmljson"
)

// JSONOptions adjusts the conversion to JSON. The zero value follows the rules
// of IBM Sterling's REST API.
//
// A path names elements from the root down, as in Order/Notes/Note, whether or
// not the root is kept. It matches local names, so prefixes make no difference.
type JSONOptions struct {
	// KeepRoot wraps the result in an object with the root element's name.
	KeepRoot bool
	// Arrays are the paths of elements that are in an array even when alone.
	Arrays []string
	// Objects are the paths of elements that are an object even when they hold
	// only text, and in an array only when repeated.
	Objects []string
}

// A Converter turns XML into JSON. It is safe for concurrent use.
//
// Attributes and child elements become members, named as the document spells
// them. Every value is a string, and an empty element is {}. Repeated children
// are an array, and so is a single child whose parent's name starts with its
// own, as in OrderLines/OrderLine. Text beside attributes or children is the
// member "#text". An attribute with the name of a child gets an "@" before it.
type Converter struct {
	forced   xmljson.ForcedTypes
	keepRoot bool
}

// NewConverter checks the options.
func NewConverter(options JSONOptions) (*Converter, error) {
	c := &Converter{keepRoot: options.KeepRoot}
	var errs []error
	for _, path := range options.Arrays {
		errs = append(errs, c.forced.Force(path, xmljson.Array))
	}
	for _, path := range options.Objects {
		errs = append(errs, c.forced.Force(path, xmljson.Object))
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	return c, nil
}

// Convert returns doc as one line of JSON in UTF-8. The error is a [*SyntaxError].
func (c *Converter) Convert(doc []byte) ([]byte, error) {
	d, err := Parse(doc)
	if err != nil {
		return nil, err
	}
	defer d.Release()
	return c.AppendJSON(make([]byte, 0, len(doc)+len(doc)/8), d)
}

// AppendJSON appends what [Converter.Convert] returns to dst. It fails only if
// d was released, or uses an entity of its external DTD.
func (c *Converter) AppendJSON(dst []byte, d *Document) ([]byte, error) {
	if d.tree == nil {
		return dst, errReleased
	}
	if fault := d.tree.FirstUnknown(); fault != nil {
		return dst, (*SyntaxError)(fault)
	}
	return xmljson.Append(dst, d.tree, &c.forced, c.keepRoot), nil
}
