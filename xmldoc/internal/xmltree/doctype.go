package xmltree

import "strings"

// attributeTypes holds the declared attributes of one element type. An entry is
// true when the value is a list of tokens, in which spaces collapse.
type attributeTypes map[string]bool

// doctype checks a DOCTYPE and fetches nothing. It refuses declared entities and default
// values: ignoring them would give wrong answers, and expanding them would let a small
// document take any amount of memory.
func (p *parser) doctype(start int) (int, *Error) {
	r := prologReader{p: p, i: start + len("<!DOCTYPE")}
	r.space()
	r.name()
	if r.sees("SYSTEM") || r.sees("PUBLIC") {
		r.space()
		p.dtd, p.externalDTD = r.externalID(true), true
	}
	r.skipSpace()
	if r.accept("[") {
		for r.skipSpace(); r.err == nil && !r.accept("]"); r.skipSpace() {
			r.markup()
		}
	}
	r.end()
	return r.i, r.err
}

func (r *prologReader) end() {
	r.skipSpace()
	r.expect(">")
}

func (r *prologReader) externalID(needsSystem bool) (system string) {
	if r.accept("PUBLIC") {
		r.space()
		at := r.i
		if strings.ContainsFunc(r.literal(), notInPublicID) {
			r.err = r.p.malformed(at, "invalid public identifier")
		}
		if !needsSystem && r.sees(">") {
			return ""
		}
	} else {
		r.expect("SYSTEM")
	}
	r.space()
	return r.literal()
}

func notInPublicID(c rune) bool { return c > 'z' || strings.ContainsRune("\t\"&<>[\\]^`", c) }

// markup reads one item of the internal subset.
func (r *prologReader) markup() {
	switch start := r.i; {
	case r.sees("<!--") || r.sees("<?"):
		nodes := r.p.next()
		r.i, r.err = r.p.misc(r.i)
		r.p.nodes = r.p.nodes[:nodes] // they are no part of the tree
	case r.accept("<!ENTITY"):
		r.space()
		if r.accept("%") {
			r.space()
		}
		r.refuse(start, "the DOCTYPE declares entity %q, and entities are not expanded", r.name())
	case r.accept("%"):
		r.refuse(start, "the DOCTYPE uses parameter entity %q, and entities are not expanded", r.name())
	case r.accept("<!ATTLIST"):
		r.attributeList()
	case r.accept("<!ELEMENT"):
		r.space()
		r.name()
		r.space()
		r.contentModel()
		r.end()
	case r.accept("<!NOTATION"):
		r.space()
		r.name()
		r.space()
		r.externalID(false)
		r.end()
	default:
		r.fail("a declaration or ]")
	}
}

func (r *prologReader) attributeList() {
	r.space()
	element := r.name()
	if r.p.types == nil {
		r.p.types = map[string]attributeTypes{}
	}
	types := r.p.types[element]
	if types == nil {
		types = attributeTypes{}
		r.p.types[element] = types
	}
	for r.err == nil && !r.sees(">") {
		r.space()
		start := r.i
		attribute := r.name()
		r.space()
		tokens := r.attributeType()
		r.space()
		if r.sees("#FIXED") || r.sees(`"`) || r.sees("'") {
			r.refuse(start, "the DOCTYPE gives attribute %s of <%s> a default, and defaults are not applied", attribute, element)
		}
		if !r.accept("#REQUIRED", "#IMPLIED") {
			r.fail("#REQUIRED or #IMPLIED")
		}
		if _, declared := types[attribute]; !declared {
			types[attribute] = tokens
		}
	}
	r.end()
}

// attributeType reads a type, and reports whether its values are lists of tokens.
func (r *prologReader) attributeType() (tokens bool) {
	switch {
	case r.accept("CDATA"):
		return false
	case r.accept("IDREFS", "IDREF", "ID", "ENTITY", "ENTITIES", "NMTOKENS", "NMTOKEN"):
		return true
	case r.accept("NOTATION"):
		r.space()
	}
	r.expect("(")
	for more := true; more; more = r.accept("|") {
		r.skipSpace()
		start := r.i
		for colon := true; colon; colon = r.accept(":") {
			r.i += tokenLen(r.p.src[r.i:])
		}
		if r.i == start {
			r.fail("a name")
		}
		r.skipSpace()
	}
	r.expect(")")
	return true
}

func (r *prologReader) contentModel() {
	if r.accept("EMPTY", "ANY") {
		return
	}
	r.expect("(")
	r.skipSpace()
	if !r.accept("#PCDATA") {
		r.group(1)
		return
	}
	closer := ")"
	for r.skipSpace(); r.accept("|"); r.skipSpace() {
		r.skipSpace()
		r.name()
		closer = ")*"
	}
	if !r.accept(")*") {
		r.expect(closer)
	}
}

// group reads a choice or a sequence, from after its opening parenthesis.
func (r *prologReader) group(depth int) {
	if depth > MaxDepth {
		r.refuse(r.i, "a content model nested deeper than %d levels", MaxDepth)
	}
	separators := []string{"|", ","}
	for {
		r.skipSpace()
		if r.accept("(") {
			r.group(depth + 1)
		} else {
			r.name()
			r.accept("?", "*", "+")
		}
		r.skipSpace()
		if !r.accept(separators...) {
			break
		}
		separators = []string{r.p.src[r.i-1 : r.i]}
	}
	r.expect(")")
	r.accept("?", "*", "+")
}

// applyTypes marks the attributes of element whose declared type collapses spaces.
func (p *parser) applyTypes(element ID) {
	types := p.types[p.Name(element)]
	for id := element + 1; id < p.next(); id++ {
		if types[p.Name(id)] {
			p.nodes[id].tokens, p.nodes[id].escaped = true, true
		}
	}
}
