package xmltree

import "unicode/utf8"

func (p *parser) startTag(start int) (int, *Error) {
	s := p.src
	tag, err := p.name(start + 1)
	if err != nil {
		return 0, err
	}
	p.depth++
	if p.depth > MaxDepth {
		p.deferRefusal(start, "elements nested deeper than %d levels", MaxDepth)
	}
	id := p.next()
	p.add(Element).name = tag
	p.open = id

	for i := int(tag.to); ; {
		if err := p.checkCount(i); err != nil {
			return 0, err
		}
		switch at := blank.span(s, i); {
		case p.has(at, ">"):
			return at + 1, p.resolve(id)
		case p.has(at, "/>"):
			err := p.resolve(id)
			p.close()
			return at + 2, err
		case at == i:
			return 0, p.expected(at, "a space, > or />")
		default:
			if i, err = p.attribute(at); err != nil {
				return 0, err
			}
		}
	}
}

func (p *parser) endTag(start int) (int, *Error) {
	i := start + len("</")
	want := p.Name(p.open)
	if p.has(i, want) {
		if end := blank.span(p.src, i+len(want)); p.has(end, ">") {
			p.close()
			return end + 1, nil
		}
	}
	got, err := p.name(i)
	if err != nil {
		return 0, err
	}
	if end := blank.span(p.src, int(got.to)); !p.has(end, ">") {
		return 0, p.expected(end, ">")
	}
	return 0, p.malformed(start, "<%s> is closed by </%s>", want, p.qualifiedName(got))
}

// close ends the open element.
func (p *parser) close() {
	p.scope.leave(p.open)
	n := &p.nodes[p.open]
	n.end, p.open = p.next(), n.parent
	p.depth--
}

func (p *parser) attribute(start int) (int, *Error) {
	s := p.src
	key, err := p.name(start)
	if err != nil {
		return 0, err
	}
	i := int(key.to) + 1
	if !p.has(i-1, `="`) {
		if i, err = p.equals(i - 1); err != nil {
			return 0, err
		}
	}
	quote, from, escaped := s[i], i+1, false
	for i = inValue.span(s, from); i == len(s) || s[i] != quote; i = inValue.span(s, i) {
		switch {
		case i == len(s):
			err = p.expected(i, "a closing quote")
		case s[i] == '<':
			err = p.malformed(i, "< in the value of %s: close the quotes or write &lt;", p.qualifiedName(key))
		case s[i] == '&':
			escaped = true
			i, err = p.reference(i, p.next())
		default:
			escaped = escaped || s[i] < ' '
			i, err = p.char(i)
		}
		if err != nil {
			return 0, err
		}
	}
	n := p.add(Attribute)
	n.name, n.value, n.escaped = key, spanOf(from, i), escaped
	return i + 1, nil
}

// equals reads up to the quote that opens an attribute's value.
func (p *parser) equals(i int) (int, *Error) {
	i = blank.span(p.src, i)
	if !p.has(i, "=") {
		return 0, p.expected(i, "= after an attribute's name")
	}
	i = blank.span(p.src, i+1)
	if !p.has(i, `"`) && !p.has(i, "'") {
		return 0, p.expected(i, "a value in straight quotes")
	}
	return i, nil
}

// name reads a name, and finds its prefix.
func (p *parser) name(from int) (name, *Error) {
	s := p.src
	for local := from; ; {
		to := namePart.span(s, local)
		if to == len(s) || s[to] >= utf8.RuneSelf || classes[s[local]]&nameStart == 0 {
			to = local + NameLen(s[local:])
			if to == local {
				return name{}, p.expected(local, "a name")
			}
		}
		switch {
		case to == len(s) || s[to] != ':':
			return name{uint32(from), uint32(local), uint32(to)}, nil
		case local != from:
			p.deferRefusal(to, "a second colon in a name")
		}
		local = to + 1
	}
}
