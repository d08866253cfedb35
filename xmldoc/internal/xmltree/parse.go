package xmltree

import (
	"strings"
	"sync"
	"unsafe"
)

const (
	cdataOpen  = "<![CDATA["
	cdataClose = "]]>"

	// maxPooled is the most nodes that a parser may hold on to between documents.
	maxPooled = 1 << 18
)

// A parser builds one Tree at a time. Its methods take the offset at which a
// construct starts, and return the offset at which it ends.
type parser struct {
	Tree
	open  ID // the innermost element whose end tag is still to come
	depth int
	scope scope
	types map[string]attributeTypes // from the DOCTYPE, by element name

	externalDTD bool // the DOCTYPE names an external DTD, which may declare entities
	standalone  bool // the XML declaration says standalone="yes"
	xml11       bool
	refusal     *Error // see deferRefusal
}

var parsers = sync.Pool{New: func() any { return new(parser) }}

// Parse parses doc, which must not change until the tree is released.
func Parse(doc []byte) (*Tree, *Error) {
	p := parsers.Get().(*parser)
	p.src, p.owner = unsafe.String(unsafe.SliceData(doc), len(doc)), p
	p.nodes = append(p.nodes[:0], node{kind: Root})
	p.open, p.depth, p.externalDTD, p.standalone, p.xml11, p.refusal = 0, 0, false, false, false, nil
	p.namespaces = append(p.namespaces[:0], "", XMLNamespace, xmlnsNamespace)
	if err := p.document(); err != nil {
		p.Release()
		return nil, err
	}
	p.nodes[0].end = p.next()
	return &p.Tree, nil
}

// Release recycles the tree, which must not be used again.
func (t *Tree) Release() {
	p := t.owner
	p.src, p.types, p.dtd, p.unknown = "", nil, "", nil
	clear(p.namespaces)
	p.scope.reset()
	if cap(p.nodes) > maxPooled {
		p.nodes = nil
	}
	parsers.Put(p)
}

func (p *parser) document() *Error {
	i, err := p.prolog()
	if err != nil {
		return err
	}
	if !p.has(i, "<") {
		return p.expected(i, "the root element")
	}
	if i, err = p.element(i); err != nil {
		return err
	}
	i, err = p.misc(i)
	switch {
	case err != nil:
		return err
	case i < len(p.src):
		return p.malformed(i, "content after the root element")
	case p.refusal != nil:
		return p.refusal
	}
	return p.checkCount(i)
}

// element reads an element and all that it holds, without recursion.
func (p *parser) element(i int) (int, *Error) {
	s := p.src
	i, err := p.startTag(i)
	for err == nil && p.open != 0 {
		if i, err = p.text(i); err != nil {
			break
		}
		if i+1 >= len(s) {
			return 0, p.malformed(len(s), "the document ends inside <%s>", p.Name(p.open))
		}
		switch s[i+1] {
		case '/':
			i, err = p.endTag(i)
		case '!':
			i, err = p.comment(i)
		case '?':
			i, err = p.instruction(i)
		default:
			i, err = p.startTag(i)
		}
	}
	return i, err
}

// text reads characters, references and CDATA sections up to the next markup.
func (p *parser) text(start int) (int, *Error) {
	s := p.src
	escaped := false
	emptyLen := 0 // the bytes of empty CDATA sections, which alone make no node
	for i := start; ; {
		var err *Error
		i = inText.span(s, i)
		switch {
		case i == len(s) || s[i] == '<' && !p.has(i+1, "!["):
			if i-start > emptyLen {
				n := p.add(Text)
				n.value, n.escaped = spanOf(start, i), escaped
			}
			return i, nil
		case s[i] == '\r':
			i, escaped = i+1, true
		case s[i] == '&':
			escaped = true
			i, err = p.reference(i, p.open)
		case s[i] == '<':
			if !p.has(i, cdataOpen) {
				return 0, p.expected(i, cdataOpen)
			}
			var data span
			escaped = true
			data, i, err = p.readUntil(i+len(cdataOpen), cdataClose)
			if data.from == data.to {
				emptyLen += len(cdataOpen + cdataClose)
			}
		case p.has(i, cdataClose):
			err = p.malformed(i, "]]> outside a CDATA section: write ]]&gt;")
		default:
			i, err = p.char(i)
		}
		if err != nil {
			return 0, err
		}
	}
}

// misc reads the comments, instructions and white space around the root element.
func (p *parser) misc(i int) (_ int, err *Error) {
	for err == nil {
		i = blank.span(p.src, i)
		switch {
		case p.has(i, "<!--"):
			i, err = p.comment(i)
		case p.has(i, "<?"):
			i, err = p.instruction(i)
		default:
			return i, nil
		}
	}
	return 0, err
}

func (p *parser) comment(i int) (int, *Error) {
	if !p.has(i, "<!--") {
		return 0, p.expected(i+len("<!"), "a comment or a CDATA section")
	}
	body, i, err := p.readUntil(i+len("<!--"), "--")
	if err != nil {
		return 0, err
	}
	if !p.has(i, ">") {
		return 0, p.expected(i, "> after -- in a comment")
	}
	n := p.add(Comment)
	n.value, n.escaped = body, true
	return i + 1, p.checkCount(i)
}

func (p *parser) instruction(start int) (int, *Error) {
	from := start + len("<?")
	to := from + NameLen(p.src[from:])
	i := blank.span(p.src, to)
	switch {
	case to == from:
		return 0, p.expected(from, "a name after <?")
	case strings.EqualFold(p.src[from:to], "xml"):
		return 0, p.malformed(start, "an XML declaration must come first, with nothing before it, and be spelled <?xml")
	case i == to && !p.has(i, "?>"):
		return 0, p.expected(i, "a space or ?>")
	}
	body, i, err := p.readUntil(i, "?>")
	if err != nil {
		return 0, err
	}
	n := p.add(Instruction)
	n.name, n.value, n.escaped = name{uint32(from), uint32(from), uint32(to)}, body, true
	return i, p.checkCount(i)
}

// readUntil reads any characters up to and including closer.
func (p *parser) readUntil(start int, closer string) (body span, _ int, err *Error) {
	length := strings.Index(p.src[start:], closer)
	if length < 0 {
		return span{}, 0, p.expected(len(p.src), closer)
	}
	s := p.src[:start+length]
	for i := inText.span(s, start); i < len(s); i = inText.span(s, i) {
		if i, err = p.char(i); err != nil {
			return span{}, 0, err
		}
	}
	return spanOf(start, len(s)), len(s) + len(closer), nil
}

func (p *parser) has(i int, prefix string) bool {
	return len(p.src)-i >= len(prefix) && p.src[i:i+len(prefix)] == prefix
}

// next returns the ID that the next node will have.
func (p *parser) next() ID { return ID(len(p.nodes)) }

// add appends a node to the open element. The pointer is good until the next add.
func (p *parser) add(kind Kind) *node {
	id := len(p.nodes)
	p.nodes = append(p.nodes, node{})
	n := &p.nodes[id]
	n.kind, n.parent, n.end = kind, p.open, ID(id+1)
	return n
}

func (p *parser) checkCount(at int) *Error {
	if len(p.nodes) <= MaxNodes {
		return nil
	}
	return p.tooMany(at)
}

func (p *parser) tooMany(at int) *Error { return p.refused(at, "more than %d nodes", MaxNodes) }
