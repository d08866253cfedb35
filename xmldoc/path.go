package xmldoc

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/antchfx/xmlquery"

	"github.com/waybill-go/waybill/xmldoc/internal/xmlnode"
	"github.com/waybill-go/waybill/xmldoc/internal/xmlpath"
	"github.com/waybill-go/waybill/xmldoc/internal/xmltree"
)

// A Path is a compiled XPath 1.0 expression. It is safe for concurrent use.
type Path struct {
	source string
	expr   *xmlpath.Expr
}

// Compile compiles expr. It refuses variables, id() and the namespace axis.
//
// With no namespaces, a name matches as the document spells it, prefix
// included. Otherwise namespaces binds each prefix in expr, and a name matches
// by its namespace. An element name with no prefix is then in the namespace
// bound to "", or in none.
func Compile(expr string, namespaces map[string]string) (*Path, error) {
	p := &Path{source: expr}
	var err error
	if p.expr, err = xmlpath.Compile(expr, namespaces); err != nil {
		return nil, p.wrap(err)
	}
	return p, nil
}

// String returns the expression as it was written.
func (p *Path) String() string { return p.source }

// Key returns the string value of the expression with white space trimmed, or
// nil if it is missing or blank. The key shares no memory with doc. A document
// that is malformed anywhere gives a [*SyntaxError], and so does one in which
// the key could depend on an entity of the external DTD.
func (p *Path) Key(doc []byte) ([]byte, error) { return nilIfBlank(p.AppendKey(nil, doc)) }

// DocumentKey is [Path.Key] for a document that is already parsed.
func (p *Path) DocumentKey(d *Document) ([]byte, error) {
	if d.tree == nil {
		return nil, errReleased
	}
	return nilIfBlank(p.appendKey(nil, d.tree))
}

func nilIfBlank(key []byte, err error) ([]byte, error) {
	if len(key) == 0 {
		return nil, err
	}
	return key, nil
}

// AppendKey appends what [Path.Key] returns to dst. If dst has room and doc is
// UTF-8, a path such as /Order/@OrderNo allocates nothing.
func (p *Path) AppendKey(dst, doc []byte) ([]byte, error) {
	tree, fault := xmltree.Parse(doc)
	if fault != nil {
		return dst, (*SyntaxError)(fault)
	}
	defer tree.Release()
	return p.appendKey(dst, tree)
}

func (p *Path) appendKey(dst []byte, tree *xmltree.Tree) ([]byte, error) {
	out, _, err := p.expr.AppendString(dst, tree, xmlpath.Limits{})
	if err != nil {
		return dst, p.wrap(err)
	}
	return append(out[:len(dst)], bytes.Trim(out[len(dst):], xmltree.Space)...), nil
}

// NodeKey is [Path.Key] for a document that xmlquery has parsed or that was
// built from its nodes. An element stands for a document with that element as
// its root.
//
// xmlquery loses two things. It does not tell &#9;, &#10; and &#13; in an
// attribute from plain white space, so they are read as spaces. It may drop a
// prefix whose namespace has another in scope; bindings make that harmless.
func (p *Path) NodeKey(node *xmlquery.Node) ([]byte, error) {
	doc, err := xmlnode.Text(node, xmlnode.LiteralSpace)
	if err != nil {
		return nil, err
	}
	return p.Key(doc)
}

// Value returns the string value of the expression, untrimmed. It is not found
// only when the expression is a path that selects no node. Evaluation stops
// when ctx ends.
func (p *Path) Value(ctx context.Context, d *Document) (text string, found bool, err error) {
	value, found, err := p.AppendValue(make([]byte, 0, 64), d, Limits{Stop: ctx})
	return string(value), found, err
}

// Limits bound the evaluation of an expression that isn't trusted. The zero Limits bound nothing.
type Limits struct {
	// Stop, if not nil, is polled during the evaluation, which ends with the first
	// error that it returns. A context.Context will do.
	Stop interface{ Err() error }
	// MaxBytes, if not 0, limits the estimated memory for node sets and text.
	MaxBytes int
}

// ErrMemory matches the error of an evaluation that needs more than [Limits.MaxBytes].
var ErrMemory = xmlpath.ErrMemory

// AppendValue appends what [Path.Value] returns to dst, within limits.
func (p *Path) AppendValue(dst []byte, d *Document, limits Limits) (out []byte, found bool, err error) {
	if d.tree == nil {
		return dst, false, errReleased
	}
	out, found, err = p.expr.AppendString(dst, d.tree, xmlpath.Limits(limits))
	return out, found, p.wrap(err)
}

// Test returns the expression's value as XPath's boolean() converts it. A path
// is true if it selects a node, even one whose text is "false". Evaluation stops when
// ctx ends.
func (p *Path) Test(ctx context.Context, d *Document) (bool, error) {
	if d.tree == nil {
		return false, errReleased
	}
	holds, err := p.expr.Boolean(d.tree, xmlpath.Limits{Stop: ctx})
	return holds, p.wrap(err)
}

// wrap adds the expression to an error.
func (p *Path) wrap(err error) error {
	if err == nil {
		return nil
	}
	if fault, ok := errors.AsType[*xmltree.Error](err); ok {
		err = (*SyntaxError)(fault)
	}
	return fmt.Errorf("XPath %.200q: %w", p.source, err)
}
