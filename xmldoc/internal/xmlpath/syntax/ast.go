// Package syntax parses XPath 1.0 expressions and checks their types.
package syntax

// A Type is one of XPath's four types of value.
type Type uint8

// The types of value.
const (
	NodeSet Type = iota
	Boolean
	Number
	String
)

// An Expr is one of the types below.
type Expr interface{ Type() Type }

type (
	// A Literal is a string in quotes.
	Literal string

	// A Numeral is a number as it was written.
	Numeral string

	// A Negation is a unary minus.
	Negation struct{ Operand Expr }

	// An Operation applies an operator other than |.
	Operation struct {
		Operator    string
		Left, Right Expr
	}

	// A Call applies a function.
	Call struct {
		Function string
		Args     []Expr
	}

	// A Union joins node sets.
	Union []Expr

	// A Filter applies predicates to a whole node set, in document order.
	Filter struct {
		Set        Expr
		Predicates []Expr
	}

	// A Path takes steps from a node set.
	Path struct {
		From  Expr
		Steps []Step
	}

	// An Origin is the one node from which a location path starts.
	Origin uint8
)

// The origins of relative and of absolute paths.
const (
	Context Origin = iota
	Root
)

// A Step selects nodes along an axis.
type Step struct {
	Axis       string
	Test       Test
	Predicates []Expr
}

// A Test picks nodes by name, or by type if NodeType is set.
type Test struct {
	NodeType      string // node, text, comment or processing-instruction
	Prefix, Local string // Local is empty for any name
}

// Type returns String.
func (Literal) Type() Type { return String }

// Type returns Number.
func (Numeral) Type() Type { return Number }

// Type returns Number.
func (Negation) Type() Type { return Number }

// Type returns the type of the operator's result.
func (o Operation) Type() Type {
	if o.Precedence() >= precedence["+"] {
		return Number
	}
	return Boolean
}

// Precedence is higher for an operator that binds more tightly.
func (o Operation) Precedence() int { return precedence[o.Operator] }

// Type returns the type of the function's result.
func (c Call) Type() Type { return functions[c.Function].result }

// Type returns NodeSet.
func (Union) Type() Type { return NodeSet }

// Type returns NodeSet.
func (Filter) Type() Type { return NodeSet }

// Type returns NodeSet.
func (Path) Type() Type { return NodeSet }

// Type returns NodeSet.
func (Origin) Type() Type { return NodeSet }

var precedence = map[string]int{
	"or": 1, "and": 2, "=": 3, "!=": 3, "<": 4, "<=": 4, ">": 4, ">=": 4, "+": 5, "-": 5, "*": 6, "div": 6, "mod": 6,
}

type signature struct {
	result   Type
	min, max int  // how many arguments
	nodes    bool // they must be node sets
}

var functions = map[string]signature{
	"last":             {Number, 0, 0, false},
	"position":         {Number, 0, 0, false},
	"count":            {Number, 1, 1, true},
	"local-name":       {String, 0, 1, true},
	"namespace-uri":    {String, 0, 1, true},
	"name":             {String, 0, 1, true},
	"string":           {String, 0, 1, false},
	"concat":           {String, 2, maxLength, false},
	"starts-with":      {Boolean, 2, 2, false},
	"contains":         {Boolean, 2, 2, false},
	"substring-before": {String, 2, 2, false},
	"substring-after":  {String, 2, 2, false},
	"substring":        {String, 2, 3, false},
	"string-length":    {Number, 0, 1, false},
	"normalize-space":  {String, 0, 1, false},
	"translate":        {String, 3, 3, false},
	"boolean":          {Boolean, 1, 1, false},
	"not":              {Boolean, 1, 1, false},
	"true":             {Boolean, 0, 0, false},
	"false":            {Boolean, 0, 0, false},
	"lang":             {Boolean, 1, 1, false},
	"number":           {Number, 0, 1, false},
	"sum":              {Number, 1, 1, true},
	"floor":            {Number, 1, 1, false},
	"ceiling":          {Number, 1, 1, false},
	"round":            {Number, 1, 1, false},
}

var axes = []string{
	"ancestor", "ancestor-or-self", "attribute", "child", "descendant", "descendant-or-self",
	"following", "following-sibling", "parent", "preceding", "preceding-sibling", "self",
}

var nodeTypes = []string{"node", "text", "comment", "processing-instruction"}
