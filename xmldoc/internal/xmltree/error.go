package xmltree

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// An Error is a fault at a place in a document. It quotes nothing from the
// document but names.
type Error struct {
	Line, Column int
	Reason       string
	Refused      bool // the fault is a limit or a feature, not a breach of XML's grammar
}

func (e *Error) Error() string {
	verdict := "malformed"
	if e.Refused {
		verdict = "refused"
	}
	return fmt.Sprintf("%s XML at line %d, column %d: %s", verdict, e.Line, e.Column, e.Reason)
}

// malformed returns the error for a fault at offset at. Strings in args are names from the
// document, and are cut to 80 characters.
func (t *Tree) malformed(at int, format string, args ...any) *Error {
	for i, arg := range args {
		if name, ok := arg.(string); ok {
			args[i] = fmt.Sprintf("%.80s", name)
		}
	}
	before := t.src[:at]
	return &Error{
		Line:   1 + strings.Count(before, "\n") + strings.Count(before, "\r") - strings.Count(before, "\r\n"),
		Column: 1 + utf8.RuneCountInString(before[strings.LastIndexAny(before, "\r\n")+1:]),
		Reason: fmt.Sprintf(format, args...),
	}
}

// refused is like malformed, for something that XML allows and this parser doesn't.
func (t *Tree) refused(at int, format string, args ...any) *Error {
	err := t.malformed(at, format, args...)
	err.Refused = true
	return err
}

// deferRefusal saves a refusal, to be returned at the end of the document. Parsing goes on,
// because a document that turns out to be malformed must be reported as malformed.
func (p *parser) deferRefusal(at int, format string, args ...any) {
	if p.refusal == nil {
		p.refusal = p.refused(at, format, args...)
	}
}

// expected reports that something else should be at offset at.
func (p *parser) expected(at int, what string) *Error {
	if at == len(p.src) {
		return p.malformed(at, "the document ends early: expected %s", what)
	}
	if _, err := p.char(at); err != nil {
		return err
	}
	return p.malformed(at, "expected %s", what)
}
