// Package xmlpath evaluates XPath 1.0 on an xmltree.Tree.
//
// It leaves functions and operators to antchfx/xpath, called the engine here, and
// evaluates location paths itself. The engine gets those wrong: it leaves node sets
// unsorted, miscounts positions, lets one operand move the context of the next, and
// mistakes some node tests.
//
// The files:
//
//   - plan.go turns a parsed expression into a plan, made of the next three kinds of part.
//   - select.go, step.go, axis.go and nodetest.go evaluate node sets, in document order.
//   - condition.go evaluates predicates.
//   - scalar.go has the engine compute strings, numbers and booleans, and navigator.go
//     shows it the node sets that they read.
//   - limits.go stops an evaluation that takes too long or too much memory.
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
	// Each goroutine needs a plan of its own, because evaluation writes to the
	// plan and to the engine's expressions inside it.
	plans sync.Pool
}

// A plan evaluates an expression for one goroutine at a time.
type plan struct {
	nodes   selector    // if the expression is a node set
	text    *scalarExpr // if it is not
	test    condition
	limiter limiter
}

// maxPooled is the most bytes of node sets that a plan may keep between evaluations.
const maxPooled = 64 << 10

// An evalContext is XPath's evaluation context: the context node, its position, and the size
// of its node set.
type evalContext struct {
	tree           *xmltree.Tree
	limiter        *limiter
	node           xmltree.ID
	position, size int
}

// value returns the string value of n, and counts the work of reading it.
func (ec *evalContext) value(n xmltree.ID) string {
	abortIfUnknown(ec.tree.UnknownValue(n))
	text := ec.tree.Value(n)
	ec.limiter.addWork(int(ec.tree.End(n)-n) + len(text))
	return text
}

// abortIfUnknown ends the evaluation with unknown, if that isn't nil. The tree gives such an
// error where a result could depend on an entity of the external DTD.
func abortIfUnknown(unknown *xmltree.Error) {
	if unknown != nil {
		panic(abort{unknown})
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
	first.plan(parsed)
	if first.err != nil {
		return nil, first.err
	}
	e := new(Expr)
	e.plans.New = func() any { return (&planner{namespaces: namespaces}).plan(parsed) }
	return e, nil
}

// AppendString appends the string value of the expression to dst. Only an
// empty node set is not found.
func (e *Expr) AppendString(dst []byte, tree *xmltree.Tree, limits Limits) (_ []byte, found bool, err error) {
	err = e.run(tree, limits, func(p *plan, ec evalContext) {
		if p.text != nil {
			dst, found = append(dst, p.text.evaluate(ec).(string)...), true
		} else if nodes := p.nodes.from(ec); len(nodes) > 0 {
			abortIfUnknown(tree.UnknownValue(nodes[0]))
			dst, found = tree.AppendValue(dst, nodes[0]), true
		}
	})
	return dst, found, err
}

// Boolean returns the boolean value of the expression.
func (e *Expr) Boolean(tree *xmltree.Tree, limits Limits) (holds bool, err error) {
	err = e.run(tree, limits, func(p *plan, ec evalContext) { holds = p.test(ec) })
	return holds, err
}

// run calls use with a plan from the pool. Both the engine and abort report errors by
// panicking, which run recovers. A plan that panicked may be in any state, so it isn't reused.
func (e *Expr) run(tree *xmltree.Tree, limits Limits, use func(*plan, evalContext)) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case abort:
			err = cause.cause
		default:
			err = fmt.Errorf("evaluation failed: %v", cause)
		}
	}()
	p := e.plans.Get().(*plan)
	p.limiter.Limits = limits
	use(p, evalContext{tree: tree, limiter: &p.limiter, position: 1, size: 1})
	p.limiter.Stop = nil
	if p.limiter.setBytes <= maxPooled {
		e.plans.Put(p)
	}
	return nil
}
