package xmldoc

import (
	"errors"

	"github.com/antchfx/xmlquery"

	"github.com/waybill-go/waybill/xmldoc/internal/xmlnode"
	"github.com/waybill-go/waybill/xmldoc/internal/xmltree"
)

// MaxSize is the largest document, 64 MiB. A larger one gives a [*SyntaxError].
const MaxSize = xmltree.MaxSize

// A SyntaxError reports a document that is malformed or refused. It is safe to
// log: it quotes nothing from the document but names.
type SyntaxError struct {
	Line, Column int // from 1; the column is in characters
	Reason       string
	// Refused is set when the document may be well-formed, but is past a limit, needs
	// its DTD, breaks the rules of namespaces, or is in an unknown encoding.
	Refused bool
}

func (e *SyntaxError) Error() string { return (*xmltree.Error)(e).Error() }

// Is reports whether target is [ErrMalformed] and the error isn't Refused.
func (e *SyntaxError) Is(target error) bool { return target == ErrMalformed && !e.Refused }

// ErrMalformed matches the error for a value that is certainly not well-formed XML. After any
// other error, the value may or may not be XML.
var ErrMalformed = errors.New("malformed XML")

var errReleased = errors.New("the XML document was released")

// A Document is parsed XML. Any number of goroutines may evaluate paths on it.
type Document struct{ tree *xmltree.Tree }

// Parse parses doc, which must not change until the Document is released.
// The error is a [*SyntaxError].
func Parse(doc []byte) (*Document, error) {
	// This is short enough to be inlined, so the Document can stay on the caller's stack.
	return new(Document).parse(doc)
}

func (d *Document) parse(doc []byte) (*Document, error) {
	tree, err := xmltree.Parse(doc)
	if err != nil {
		return nil, (*SyntaxError)(err)
	}
	d.tree = tree
	return d, nil
}

// Release lets the next Parse reuse the document's memory. Call it once every
// evaluation has returned; any later one is an error. Values already read stay
// valid. Release does nothing on a nil or released Document.
func (d *Document) Release() {
	if d != nil && d.tree != nil {
		d.tree.Release()
		d.tree = nil
	}
}

// Marshal writes an xmlquery document, or an element as a document, in UTF-8.
// Unlike xmlquery's own writer, it declares the namespaces that an element inherits.
func Marshal(node *xmlquery.Node) ([]byte, error) { return xmlnode.Text(node, xmlnode.EscapedSpace) }
