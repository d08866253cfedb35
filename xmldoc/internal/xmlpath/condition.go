package xmlpath

import (
	"slices"
	"strconv"

	"github.com/waybill-go/waybill/xmldoc/internal/xmlpath/syntax"
	"github.com/waybill-go/waybill/xmldoc/internal/xmltree"
)

// A condition evaluates an expression as a boolean.
type condition func(evalContext) bool

// condition plans e. A predicate runs once for each node, and every call of the engine
// allocates, so the commonest forms are evaluated here without it.
func (p *planner) condition(e syntax.Expr) condition {
	if e.Type() == syntax.NodeSet {
		set := p.selector(e, anyNode)
		return func(ec evalContext) bool { return len(set.from(ec)) > 0 }
	}
	switch o, _ := e.(syntax.Operation); o.Operator {
	case "and":
		left, right := p.condition(o.Left), p.condition(o.Right)
		return func(ec evalContext) bool { return left(ec) && right(ec) }
	case "or":
		left, right := p.condition(o.Left), p.condition(o.Right)
		return func(ec evalContext) bool { return left(ec) || right(ec) }
	case "=":
		if holds := p.equalsText(o); holds != nil {
			return holds
		}
	}
	scalar := p.scalarExpr(convert(e, "boolean"))
	return func(ec evalContext) bool { return scalar.evaluate(ec).(bool) }
}

// equalsText plans path = 'text' and local-name() = 'text', or returns nil.
func (p *planner) equalsText(o syntax.Operation) condition {
	literal, ok := o.Right.(syntax.Literal)
	if !ok {
		return nil
	}
	text := string(literal)
	if call, _ := o.Left.(syntax.Call); call.Function == "local-name" && len(call.Args) == 0 {
		return func(ec evalContext) bool { return ec.tree.Local(ec.node) == text }
	}
	if o.Left.Type() != syntax.NodeSet {
		return nil
	}
	set := p.selector(o.Left, allNodes)
	return func(ec evalContext) bool {
		return slices.ContainsFunc(set.from(ec), func(n xmltree.ID) bool { return ec.value(n) == text })
	}
}

func (p *planner) predicates(list []syntax.Expr) (conditions []condition) {
	for _, e := range list {
		conditions = append(conditions, p.predicate(e))
	}
	return conditions
}

func (p *planner) predicate(e syntax.Expr) condition {
	if n, ok := index(e); ok {
		return func(ec evalContext) bool { return ec.position == n }
	}
	if c, ok := e.(syntax.Call); ok && c.Function == "last" {
		return func(ec evalContext) bool { return ec.position == ec.size }
	}
	if e.Type() == syntax.Number {
		e = syntax.Operation{Operator: "=", Left: syntax.Call{Function: "position"}, Right: e}
	}
	return p.condition(e)
}

// index returns the n of a predicate [n].
func index(e syntax.Expr) (n int, ok bool) {
	numeral, _ := e.(syntax.Numeral)
	n, err := strconv.Atoi(string(numeral))
	return n, err == nil
}

// positional reports whether a predicate of s depends on a node's position along the axis.
func positional(s syntax.Step) bool {
	return slices.ContainsFunc(s.Predicates, func(e syntax.Expr) bool {
		return e.Type() == syntax.Number || readsPosition(e)
	})
}

func readsPosition(e syntax.Expr) bool {
	switch e := e.(type) {
	case syntax.Call:
		return e.Function == "position" || e.Function == "last" || slices.ContainsFunc(e.Args, readsPosition)
	case syntax.Operation:
		return readsPosition(e.Left) || readsPosition(e.Right)
	case syntax.Negation:
		return readsPosition(e.Operand)
	}
	return false
}
