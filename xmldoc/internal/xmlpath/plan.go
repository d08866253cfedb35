package xmlpath

import (
	"cmp"

	"github.com/antchfx/xpath"

	"github.com/waybill-go/waybill/xmldoc/internal/xmlpath/syntax"
)

// A planner turns a parsed expression into a plan. It keeps the first error in err.
type planner struct {
	namespaces map[string]string
	err        error
}

// A usage says how much of a node set is read, so that a step can stop early.
type usage uint8

const (
	allNodes  usage = iota
	firstNode       // the first in document order, as for string()
	anyNode         // only whether there is one, as for boolean()
)

func (p *planner) plan(e syntax.Expr) *plan {
	if e.Type() == syntax.NodeSet {
		return &plan{nodes: p.selector(e, firstNode), test: p.condition(e)}
	}
	return &plan{text: p.scalarExpr(convert(e, "string")), test: p.condition(e)}
}

func (p *planner) fail(err error) { p.err = cmp.Or(p.err, err) }

func (p *planner) compile(source string) *xpath.Expr {
	expr, err := xpath.Compile(source)
	p.fail(err)
	return expr
}

func (p *planner) selector(e syntax.Expr, n usage) selector {
	switch e := e.(type) {
	case syntax.Path:
		return &path{start: p.selector(e.From, allNodes), steps: p.steps(e.Steps, n)}
	case syntax.Filter:
		return &filter{set: p.selector(e.Set, allNodes), predicates: p.predicates(e.Predicates)}
	case syntax.Union:
		u := new(union)
		for _, set := range e {
			u.sets = append(u.sets, p.selector(set, n))
		}
		return u
	default:
		return &origin{root: e == syntax.Root}
	}
}

func (p *planner) steps(list []syntax.Step, n usage) (steps []*step) {
	for i := 0; i < len(list); i++ {
		s := list[i]
		// //x is one scan of the array, unless a predicate uses the position among siblings.
		if i+1 < len(list) && isDoubleSlash(s) && list[i+1].Axis == "child" && !positional(list[i+1]) {
			i++
			s = list[i]
			s.Axis = "descendant"
		}
		if i+1 < len(list) {
			steps = append(steps, p.step(s, allNodes))
		} else {
			steps = append(steps, p.step(s, n))
		}
	}
	return steps
}

func isDoubleSlash(s syntax.Step) bool {
	return s.Axis == "descendant-or-self" && s.Test.NodeType == "node" && len(s.Predicates) == 0
}

func (p *planner) step(s syntax.Step, n usage) *step {
	planned := &step{axis: axes[s.Axis], test: p.nodeTest(s), predicates: p.predicates(s.Predicates), positional: positional(s)}
	if len(s.Predicates) > 0 {
		planned.limit, _ = index(s.Predicates[0])
	} else if n == anyNode || n == firstNode && !planned.axis.reverse {
		planned.limit = 1
	}
	return planned
}

// convert applies string() or boolean() only where it must, since the engine
// copies the arguments of a function at each call.
func convert(e syntax.Expr, function string) syntax.Expr {
	if call := (syntax.Call{Function: function, Args: []syntax.Expr{e}}); call.Type() != e.Type() {
		return call
	}
	return e
}
