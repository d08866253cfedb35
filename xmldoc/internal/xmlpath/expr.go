// Package xmlpath evaluates XPath 1.0 on an xmltree.Tree with antchfx/xpath.
//
// The engine is sound on functions and operators. It is
// not sound on location paths: it leaves node sets unsorted, miscounts
// positions, lets one operand move the context of the next, and mistakes some
// node tests. So it is never given a path. An expression is planned as
// selectors, which keep node sets in document order and number them, and
// formulas, which the engine computes from those sets.
package xmlpath

import (
	"fmt"
	"maps"
	"sync"

	"github.com/waybill-go/waybill/xmldoc/internal/xmlpath/syntax"
	"github.com/waybill-go/waybill/xmldoc/internal/xmltree"
)

// An Expr is a compiled expression. It is safe for concurrent use.
type Expr struct {
	// Evaluation writes to a plan, and to the engine's expressions inside it.
	plans sync.Pool
}

// A plan evaluates an expression for one goroutine at a time.
type plan struct {
	nodes selector // if the expression is a node set
	text  *formula // if it is not
	test  condition
	meter meter
}

// maxPooled is the most bytes of node sets that a plan may keep between evaluations.
const maxPooled = 64 << 10

// A focus is what XPath calls the context.
type focus struct {
	tree           *xmltree.Tree
	meter          *meter
	node           xmltree.ID
	position, size int
}

// value returns the string value of n, and pays for reading it.
func (f *focus) value(n xmltree.ID) string {
	haltOn(f.tree.UnknownValue(n))
	text := f.tree.Value(n)
	f.meter.spend(int(f.tree.End(n)-n) + len(text))
	return text
}

// haltOn ends an evaluation whose result could depend on the external DTD.
func haltOn(unknown *xmltree.Error) {
	if unknown != nil {
		panic(halt{unknown})
	}
}

// Compile compiles expr. With no namespaces, names match as they are spelled.
// Otherwise they match by namespace, and the prefix "" is for elements that
// expr names without one.
func Compile(expr string, namespaces map[string]string) (*Expr, error) {
	if err := checkBindings(namespaces); err != nil {
		return nil, err
	}
	parsed, err := syntax.Parse(expr)
	if err != nil {
		return nil, err
	}
	namespaces = maps.Clone(namespaces)
	first := planner{namespaces: namespaces}
	if first.plan(parsed); first.err != nil {
		return nil, first.err
	}
	e := new(Expr)
	e.plans.New = func() any { return (&planner{namespaces: namespaces}).plan(parsed) }
	return e, nil
}

// AppendString appends the string value of the expression to dst. Only an
// empty node set is not found.
func (e *Expr) AppendString(dst []byte, tree *xmltree.Tree, limits Limits) (_ []byte, found bool, err error) {
	err = e.run(tree, limits, func(p *plan, f focus) {
		if p.text != nil {
			dst, found = append(dst, p.text.evaluate(f).(string)...), true
		} else if nodes := p.nodes.from(f); len(nodes) > 0 {
			haltOn(tree.UnknownValue(nodes[0]))
			dst, found = tree.AppendValue(dst, nodes[0]), true
		}
	})
	return dst, found, err
}

// Boolean returns the boolean value of the expression.
func (e *Expr) Boolean(tree *xmltree.Tree, limits Limits) (holds bool, err error) {
	err = e.run(tree, limits, func(p *plan, f focus) { holds = p.test(f) })
	return holds, err
}

// run lends out a plan. The engine reports faults by panicking, and a plan
// that did so is not reused.
func (e *Expr) run(tree *xmltree.Tree, limits Limits, use func(*plan, focus)) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case halt:
			err = cause.cause
		default:
			err = fmt.Errorf("evaluation failed: %v", cause)
		}
	}()
	p := e.plans.Get().(*plan)
	p.meter.Limits = limits
	use(p, focus{tree: tree, meter: &p.meter, position: 1, size: 1})
	if p.meter.Watch = nil; p.meter.sets <= maxPooled {
		e.plans.Put(p)
	}
	return nil
}
