package xmlpath

import (
	"strconv"
	"strings"

	"github.com/antchfx/xpath"

	"github.com/waybill-go/waybill/xmldoc/internal/xmlpath/syntax"
	"github.com/waybill-go/waybill/xmldoc/internal/xmltree"
)

// A formula is an expression of functions and operators, which the engine
// computes. The engine has no variables, so the formula's inputs are shown to
// it as the children of a made-up root: count(//a) < position() is compiled as
// count(/in0/node()) < number(/in1).
type formula struct {
	expr   *xpath.Expr
	inputs []input
	focus
	start navigator

	// The engine can't be stopped inside a function, so text is paid for as it
	// is read, for all that the functions may then do with it.
	size   int // of the source
	copies int // the most bytes that the functions make of one that they read
	held   int // the bytes so far, in this evaluation
}

// An input is a node set or a number.
type input struct {
	name string

	set   selector
	nodes []xmltree.ID
	need  need

	read   func(focus) int
	number int
}

func (m *formula) evaluate(f focus) any {
	for i := range m.inputs {
		if in := &m.inputs[i]; in.set != nil {
			in.nodes = in.set.from(f)
		} else {
			in.number = in.read(f)
		}
	}
	m.held = m.size
	f.meter.spend(m.size)
	m.focus, m.start = f, navigator{formula: m, node: f.node}
	return m.expr.Evaluate(&m.start)
}

func (p *planner) formula(e syntax.Expr) *formula {
	w := writer{planner: p}
	w.write(e, allNodes)
	return &formula{expr: p.compile(w.String()), inputs: w.inputs, size: w.Len(), copies: 1 + w.mostCopies}
}

// A writer spells a formula for the engine, and collects its inputs.
type writer struct {
	strings.Builder
	planner *planner
	inputs  []input

	copies, mostCopies int // by the functions around what is being written
}

func (w *writer) write(e syntax.Expr, n need) {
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
		w.operand(e.Left, e.Precedence(), needOf(e.Operator))
		w.WriteString(" " + e.Operator + " ")
		w.operand(e.Right, e.Precedence()+1, needOf(e.Operator))
	case syntax.Call:
		w.call(e)
	default:
		w.WriteString(w.add(input{set: w.planner.selector(e, n), need: n}) + "/node()")
	}
}

// operand writes e, in parentheses if it binds less tightly than least.
func (w *writer) operand(e syntax.Expr, least int, n need) {
	if o, ok := e.(syntax.Operation); ok && o.Precedence() < least {
		w.WriteString("(")
		defer w.WriteString(")")
	}
	w.write(e, n)
}

func (w *writer) call(c syntax.Call) {
	switch c.Function {
	case "position":
		w.WriteString("number(" + w.add(input{read: func(f focus) int { return f.position }}) + ")")
	case "last":
		w.WriteString("number(" + w.add(input{read: func(f focus) int { return f.size }}) + ")")
	default:
		w.WriteString(c.Function + "(")
		for i, arg := range c.Args {
			if i > 0 {
				w.WriteString(", ")
			}
			copies := copiesOf(c.Function, i, arg)
			w.copies += copies
			w.mostCopies = max(w.mostCopies, w.copies)
			w.write(arg, needOf(c.Function))
			w.copies -= copies
		}
		w.WriteString(")")
	}
}

// add returns the path by which the engine reaches a new input.
func (w *writer) add(in input) string {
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

// needOf returns how much of a node set a function or an operator reads.
func needOf(user string) need {
	switch user {
	case "count", "sum", "=", "!=", "<", "<=", ">", ">=":
		return allNodes
	case "boolean", "not", "and", "or":
		return anyNode
	}
	return firstNode
}
