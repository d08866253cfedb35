package syntax

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// The limits on an expression.
const (
	maxLength = 8 << 10 // bytes
	maxDepth  = 64      // levels of brackets, calls and minus signs
)

// Parse parses expr. It refuses variables, id(), the namespace axis, and all
// that is not XPath 1.0.
func Parse(expr string) (Expr, error) {
	if len(expr) > maxLength {
		return nil, fmt.Errorf("longer than %d bytes", maxLength)
	}
	if !utf8.ValidString(expr) {
		return nil, errors.New("invalid UTF-8")
	}
	tokens, err := scan(expr)
	if err != nil {
		return nil, err
	}
	p := parser{source: expr, tokens: tokens}
	e := p.expr(1)
	if p.peek(0).kind != end {
		p.expected("an operator or the end")
	}
	if p.err != nil {
		return nil, p.err
	}
	return e, nil
}

// A parser is a recursive-descent parser of tokens. After its first error it sees only the end
// token, so the grammar's methods return without checking for errors.
type parser struct {
	source string
	tokens []token // those not yet read
	depth  int
	err    error
}

func (p *parser) peek(ahead int) token { return p.tokens[min(ahead, len(p.tokens)-1)] }

func (p *parser) next() token {
	t := p.peek(0)
	if t.kind != end {
		p.tokens = p.tokens[1:]
	}
	return t
}

func (p *parser) accept(text string) bool {
	return p.peek(0).text == text && p.next().kind != end
}

func (p *parser) expect(text string) {
	if !p.accept(text) {
		p.expected(text)
	}
}

func (p *parser) expected(what string) {
	if t := p.peek(0); t.kind == end {
		p.fail(t, "expected %s, found the end", what)
	} else {
		p.fail(t, "expected %s, found %q", what, t.text)
	}
}

func (p *parser) fail(t token, format string, args ...any) {
	if p.err == nil {
		p.err = errorAt(p.source, t.at, format, args...)
		p.tokens = p.tokens[len(p.tokens)-1:]
	}
}

// nodeSet checks that e, which starts at t, is a node set.
func (p *parser) nodeSet(t token, e Expr, neededBy string) Expr {
	if e.Type() != NodeSet {
		p.fail(t, "%s needs a node set", neededBy)
	}
	return e
}

// expr reads operands joined by operators of at least the given precedence.
func (p *parser) expr(minPrecedence int) Expr {
	left := p.unary()
	for precedence[p.peek(0).text] >= minPrecedence {
		operator := p.next().text
		left = Operation{operator, left, p.expr(precedence[operator] + 1)}
	}
	return left
}

func (p *parser) unary() Expr {
	start := p.peek(0)
	p.depth++
	if p.depth > maxDepth {
		p.fail(start, "nested deeper than %d levels", maxDepth)
	}
	defer func() { p.depth-- }()
	if p.accept("-") {
		return Negation{p.unary()}
	}
	e := p.path()
	if p.peek(0).text != "|" {
		return e
	}
	union := Union{p.nodeSet(start, e, "|")}
	for p.accept("|") {
		union = append(union, p.nodeSet(p.peek(0), p.path(), "|"))
	}
	return union
}

func (p *parser) path() Expr {
	start := p.peek(0)
	path := Path{From: Root}
	switch {
	case start.text == "/" && !startsStep(p.peek(1)):
		p.next()
		return Root
	case start.text == "/" || start.text == "//":
	case startsStep(start) && !p.atCall():
		path = Path{Context, []Step{p.step()}}
	default:
		path.From = p.primary()
		if p.peek(0).text == "[" {
			path.From = Filter{p.nodeSet(start, path.From, "a predicate"), p.predicates()}
		}
	}
	for {
		if p.accept("//") {
			path.Steps = append(path.Steps, anyNode("descendant-or-self"))
		} else if !p.accept("/") {
			break
		}
		path.Steps = append(path.Steps, p.step())
	}
	if path.Steps == nil {
		return path.From
	}
	p.nodeSet(start, path.From, "/")
	return path
}

func startsStep(t token) bool {
	return t.kind == name || slices.Contains([]string{".", "..", "@", "*"}, t.text)
}

func (p *parser) atCall() bool {
	return p.peek(0).kind == name && p.peek(1).text == "(" && !slices.Contains(nodeTypes, p.peek(0).text)
}

func anyNode(axis string) Step { return Step{Axis: axis, Test: Test{NodeType: "node"}} }

func (p *parser) step() Step {
	axis := "child"
	switch t := p.peek(0); {
	case p.accept("."):
		return anyNode("self")
	case p.accept(".."):
		return anyNode("parent")
	case p.accept("@"):
		axis = "attribute"
	case p.peek(1).text == "::":
		axis = p.next().text
		p.next()
		if axis == "namespace" {
			p.fail(t, "the namespace axis is not supported: use namespace-uri()")
		} else if !slices.Contains(axes, axis) {
			p.fail(t, "unknown axis %s", axis)
		}
	}
	return Step{axis, p.test(), p.predicates()}
}

func (p *parser) test() Test {
	t := p.peek(0)
	if p.atCall() {
		p.fail(t, "in XPath 1.0 a function is not a step: write %s(path)", t.text)
	} else if t.kind != name && t.text != "*" {
		p.expected("a name")
	}
	p.next()
	if t.kind != name || !p.accept("(") {
		prefix, local, prefixed := strings.Cut(strings.TrimSuffix(t.text, "*"), ":")
		if !prefixed {
			prefix, local = "", prefix
		}
		return Test{Prefix: prefix, Local: local}
	}
	test := Test{NodeType: t.text}
	if target := p.peek(0); t.text == "processing-instruction" && target.kind == literal {
		test.Local = unquote(p.next())
		if test.Local == "" {
			p.fail(target, "the target is empty")
		}
	}
	p.expect(")")
	return test
}

func (p *parser) predicates() (list []Expr) {
	for p.accept("[") {
		list = append(list, p.expr(1))
		p.expect("]")
	}
	return list
}

func (p *parser) primary() Expr {
	switch t := p.peek(0); {
	case t.kind == literal:
		return Literal(unquote(p.next()))
	case t.kind == numeral:
		return Numeral(p.next().text)
	case t.kind == name:
		return p.call()
	case t.text == "$":
		p.fail(t, "variables are not supported")
	case p.accept("("):
		defer p.expect(")")
		return p.expr(1)
	}
	p.expected("an expression")
	return Context
}

func unquote(t token) string { return t.text[1 : len(t.text)-1] }

func (p *parser) call() Expr {
	t := p.next()
	function, known := functions[t.text]
	if t.text == "id" {
		p.fail(t, "id() is not supported, as it depends on a DTD: write //*[@id='value']")
	} else if !known {
		p.fail(t, "XPath 1.0 has no function %s()", t.text)
	}
	call := Call{Function: t.text}
	p.expect("(")
	for more := p.peek(0).text != ")"; more; more = p.accept(",") {
		start, arg := p.peek(0), p.expr(1)
		if function.nodes {
			p.nodeSet(start, arg, t.text+"()")
		}
		call.Args = append(call.Args, arg)
	}
	p.expect(")")
	if n := len(call.Args); n < function.min {
		p.fail(t, "too few arguments for %s()", t.text)
	} else if n > function.max {
		p.fail(t, "too many arguments for %s()", t.text)
	}
	return call
}
