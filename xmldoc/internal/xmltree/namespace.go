package xmltree

import "slices"

// XMLSpace is the namespace to which the prefix xml is always bound.
const XMLSpace = "http://www.w3.org/XML/1998/namespace"

const xmlnsSpace = "http://www.w3.org/2000/xmlns/"

// The fixed entries of Tree.spaces.
const (
	noSpaceID = iota
	xmlSpaceID
	xmlnsSpaceID
)

// few is the number of items up to which a scan beats a map. Past it maps take
// over, which keeps the time linear.
const few = 16

// A scope holds the namespace declarations in force.
type scope struct {
	bindings []binding      // outermost first
	deep     map[string]int // the innermost binding of each prefix in bindings[few:]
	spaceIDs map[string]int // the index of each of Tree.spaces[few:]
}

type binding struct {
	prefix  string
	space   int32
	element ID
	hides   int // the entry of deep that this one replaced
}

func (s *scope) reset() {
	clear(s.bindings[:min(few, cap(s.bindings))])
	if s.deep != nil {
		s.bindings = nil
	}
	*s = scope{bindings: s.bindings[:0]}
}

func (s *scope) bind(b binding) {
	if len(s.bindings) >= few {
		if s.deep == nil {
			s.deep = map[string]int{}
		}
		b.hides, s.deep[b.prefix] = s.deep[b.prefix], len(s.bindings)
	}
	s.bindings = append(s.bindings, b)
}

// leave drops the bindings that element made.
func (s *scope) leave(element ID) {
	for i := len(s.bindings) - 1; i >= 0 && s.bindings[i].element == element; i-- {
		if i >= few {
			s.deep[s.bindings[i].prefix] = s.bindings[i].hides
		}
		s.bindings = s.bindings[:i]
	}
}

func (s *scope) lookup(prefix string) (space int32, bound bool) {
	if len(s.bindings) > few {
		if i := s.deep[prefix]; i != 0 {
			return s.bindings[i].space, true
		}
	}
	for i := min(few, len(s.bindings)) - 1; i >= 0; i-- {
		if b := &s.bindings[i]; b.prefix == prefix {
			return b.space, true
		}
	}
	if prefix == "xml" {
		return xmlSpaceID, true
	}
	return noSpaceID, prefix == ""
}

// resolve finishes the start tag of element, whose attributes end the array.
// It must wait for them all, since a declaration may follow its use. XML that
// breaks only the rules of namespaces is well-formed, and other parsers read it.
func (p *parser) resolve(element ID) *Error {
	if p.types != nil {
		p.applyTypes(element)
	}
	prefixed := false
	for id := element + 1; id < p.next(); id++ {
		switch n := p.nodes[id].name; {
		case p.spelled(n) == "xmlns" || p.prefix(n) == "xmlns":
			p.declare(id)
		case n.prefixed():
			prefixed = true
		}
	}
	p.qualify(element)
	for id := element + 1; prefixed && id < p.next(); id++ {
		if p.Kind(id) == Attribute && p.nodes[id].name.prefixed() {
			p.qualify(id)
		}
	}
	if id := p.repeated(element + 1); id != 0 {
		at := int(p.nodes[id].name.from)
		if slices.ContainsFunc(p.nodes[element+1:id], func(n node) bool { return p.spelled(n.name) == p.Name(id) }) {
			return p.malformed(at, "attribute %s is repeated", p.Name(id))
		}
		p.refuseAtEnd(at, "attribute %s is repeated under another prefix", p.Name(id))
	}
	return nil
}

// qualify sets the namespace of a node from its prefix.
func (p *parser) qualify(id ID) {
	n := &p.nodes[id]
	var bound bool
	if n.space, bound = p.scope.lookup(p.prefix(n.name)); !bound {
		p.refuseAtEnd(int(n.name.from), "namespace prefix %s is not declared", p.prefix(n.name))
	}
}

// declare turns an xmlns attribute into a declaration.
func (p *parser) declare(id ID) {
	n := &p.nodes[id]
	n.kind, n.space = Declaration, xmlnsSpaceID
	b := binding{space: p.intern(p.Value(id)), element: n.parent}
	if n.name.prefixed() {
		b.prefix = p.Local(id)
	}
	switch entity, unknown := p.unknown[id]; {
	case unknown && p.refusal == nil:
		p.refusal = p.needsDTD(entity)
	case b.prefix == "xmlns" || b.space == xmlnsSpaceID || (b.prefix == "xml") != (b.space == xmlSpaceID):
		p.refuseAtEnd(int(n.name.from), "%s binds a reserved prefix or namespace", p.Name(id))
	case b.prefix != "" && b.space == noSpaceID:
		p.refuseAtEnd(int(n.name.from), "%s is empty", p.Name(id))
	}
	p.scope.bind(b)
}

// intern numbers a namespace, so that names compare in constant time however
// long it is.
func (p *parser) intern(space string) int32 {
	id := slices.Index(p.spaces[:min(few, len(p.spaces))], space)
	if id >= 0 {
		return int32(id)
	}
	if id, ok := p.scope.spaceIDs[space]; ok {
		return int32(id)
	}
	if id = len(p.spaces); id == few {
		p.scope.spaceIDs = map[string]int{}
	}
	if id >= few {
		p.scope.spaceIDs[space] = id
	}
	p.spaces = append(p.spaces, space)
	return int32(id)
}
