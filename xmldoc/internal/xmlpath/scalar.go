package xmlpath

import (
	"strconv"
	"strings"

	"github.com/antchfx/xpath"

	"github.com/waybill-go/waybill/xmldoc/internal/xmlpath/syntax"
	"github.com/waybill-go/waybill/xmldoc/internal/xmltree"
)

// A scalarExpr is an expression of functions and operators, whose value is a string, a number
// or a boolean. The engine computes it from inputs that this package evaluates.
//
// The engine has no variables, so the inputs are shown to it as the children of a made-up
// root: count(//a) < position() is compiled as count(/in0/node()) < number(/in1).
type scalarExpr struct {
	expr   *xpath.Expr
	inputs []input
	evalContext
	start navigator

	// The engine can't be stopped inside a function. So when it reads a text, the
	// limiter counts at once all the copies that the functions could make of it.
	size      int // the length of the source given to the engine
	copies    int // the most bytes that the functions allocate for each byte that they read
	textBytes int // the estimate so far, in this evaluation
}

// An input is a value that a scalarExpr reads: a node set if set is not nil, and otherwise a
// number such as position().
type input struct {
	name string

	set   selector
	nodes []xmltree.ID
	usage usage

	read   func(evalContext) int
	number int
}

func (s *scalarExpr) evaluate(ec evalContext) any {
	for i := range s.inputs {
		if in := &s.inputs[i]; in.set != nil {
			in.nodes = in.set.from(ec)
		} else {
			in.number = in.read(ec)
		}
	}
	s.textBytes = s.size
	ec.limiter.addWork(s.size)
	s.evalContext, s.start = ec, navigator{scalarExpr: s, node: ec.node}
	return s.expr.Evaluate(&s.start)
}

func (p *planner) scalarExpr(e syntax.Expr) *scalarExpr {
	w := sourceWriter{planner: p}
	w.write(e, allNodes)
	return &scalarExpr{expr: p.compile(w.String()), inputs: w.inputs, size: w.Len(), copies: 1 + w.mostCopies}
}

// A sourceWriter writes a scalarExpr in the engine's syntax, and collects its inputs.
type sourceWriter struct {
	strings.Builder
	planner *planner
	inputs  []input

	copies, mostCopies int // the sum of copiesOf for the enclosing calls, and its maximum so far
}

func (w *sourceWriter) write(e syntax.Expr, n usage) {
	switch e := e.(type) {
	case syntax.Numeral:
		w.WriteString(string(e))
	case syntax.Literal:
		quote := "'"
		if strings.Contains(string(e), quote) {
			quote = `"`
		}
		w.WriteString(quote + string(e) + quote)
	case syntax.Negation:
		w.WriteString("-(")
		w.write(e.Operand, firstNode)
		w.WriteString(")")
	case syntax.Operation:
		w.operand(e.Left, e.Precedence(), usageOf(e.Operator))
		w.WriteString(" " + e.Operator + " ")
		w.operand(e.Right, e.Precedence()+1, usageOf(e.Operator))
	case syntax.Call:
		w.call(e)
	default:
		w.WriteString(w.add(input{set: w.planner.selector(e, n), usage: n}) + "/node()")
	}
}

// operand writes e, in parentheses if it binds less tightly than least.
func (w *sourceWriter) operand(e syntax.Expr, least int, n usage) {
	if o, ok := e.(syntax.Operation); ok && o.Precedence() < least {
		w.WriteString("(")
		defer w.WriteString(")")
	}
	w.write(e, n)
}

func (w *sourceWriter) call(c syntax.Call) {
	switch c.Function {
	case "position":
		w.WriteString("number(" + w.add(input{read: func(ec evalContext) int { return ec.position }}) + ")")
	case "last":
		w.WriteString("number(" + w.add(input{read: func(ec evalContext) int { return ec.size }}) + ")")
	default:
		w.WriteString(c.Function + "(")
		for i, arg := range c.Args {
			if i > 0 {
				w.WriteString(", ")
			}
			copies := copiesOf(c.Function, i, arg)
			w.copies += copies
			w.mostCopies = max(w.mostCopies, w.copies)
			w.write(arg, usageOf(c.Function))
			w.copies -= copies
		}
		w.WriteString(")")
	}
}

// add returns the path by which the engine reaches a new input.
func (w *sourceWriter) add(in input) string {
	in.name = "in" + strconv.Itoa(len(w.inputs))
	w.inputs = append(w.inputs, in)
	return "/" + in.name
}

// copiesOf estimates the bytes that a function allocates for each one in its ith argument.
func copiesOf(function string, i int, arg syntax.Expr) int {
	_, fixed := arg.(syntax.Literal)
	switch {
	case function == "translate" && i > 0 && !fixed:
		return 128 // a table entry for each character
	case function == "translate", function == "substring":
		return 4
	case function == "concat", function == "normalize-space":
		return 1
	}
	return 0
}

// usageOf returns how much of a node set a function or an operator reads.
func usageOf(consumer string) usage {
	switch consumer {
	case "count", "sum", "=", "!=", "<", "<=", ">", ">=":
		return allNodes
	case "boolean", "not", "and", "or":
		return anyNode
	}
	return firstNode
}
