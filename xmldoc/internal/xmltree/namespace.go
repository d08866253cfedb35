package xmltree

import "slices"

// XMLNamespace is the namespace to which the prefix xml is always bound.
const XMLNamespace = "http://www.w3.org/XML/1998/namespace"

const xmlnsNamespace = "http://www.w3.org/2000/xmlns/"

// The fixed entries of Tree.namespaces.
const (
	noNamespaceID = iota
	xmlNamespaceID
	xmlnsNamespaceID
)

// maxLinearSearch is the number of items up to which searching a slice is faster than a map.
// Above it, maps keep the parser from taking quadratic time.
const maxLinearSearch = 16

// A scope holds the namespace declarations in force.
type scope struct {
	bindings     []binding      // outermost first
	byPrefix     map[string]int // the innermost binding of each prefix in bindings[maxLinearSearch:]
	namespaceIDs map[string]int // the index of each of Tree.namespaces[maxLinearSearch:]
}

type binding struct {
	prefix    string
	namespace int32
	element   ID
	shadowed  int // the entry of byPrefix that this one replaced
}

func (s *scope) reset() {
	clear(s.bindings[:min(maxLinearSearch, cap(s.bindings))])
	if s.byPrefix != nil {
		s.bindings = nil
	}
	*s = scope{bindings: s.bindings[:0]}
}

func (s *scope) bind(b binding) {
	if len(s.bindings) >= maxLinearSearch {
		if s.byPrefix == nil {
			s.byPrefix = map[string]int{}
		}
		b.shadowed, s.byPrefix[b.prefix] = s.byPrefix[b.prefix], len(s.bindings)
	}
	s.bindings = append(s.bindings, b)
}

// leave drops the bindings that element made.
func (s *scope) leave(element ID) {
	for i := len(s.bindings) - 1; i >= 0 && s.bindings[i].element == element; i-- {
		if i >= maxLinearSearch {
			s.byPrefix[s.bindings[i].prefix] = s.bindings[i].shadowed
		}
		s.bindings = s.bindings[:i]
	}
}

func (s *scope) lookup(prefix string) (namespace int32, bound bool) {
	if len(s.bindings) > maxLinearSearch {
		if i := s.byPrefix[prefix]; i != 0 {
			return s.bindings[i].namespace, true
		}
	}
	for i := min(maxLinearSearch, len(s.bindings)) - 1; i >= 0; i-- {
		if b := &s.bindings[i]; b.prefix == prefix {
			return b.namespace, true
		}
	}
	if prefix == "xml" {
		return xmlNamespaceID, true
	}
	return noNamespaceID, prefix == ""
}

// resolve sets the namespaces of element and its attributes, which are the last nodes in the
// array, and checks for duplicates. It runs at the end of the start tag, because a declaration
// may follow its use. A breach of the namespace rules is refused rather than malformed, since
// other parsers read such XML.
func (p *parser) resolve(element ID) *Error {
	if p.types != nil {
		p.applyTypes(element)
	}
	prefixed := false
	for id := element + 1; id < p.next(); id++ {
		switch n := p.nodes[id].name; {
		case p.qualifiedName(n) == "xmlns" || p.prefix(n) == "xmlns":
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
	if id := p.findDuplicate(element + 1); id != 0 {
		at := int(p.nodes[id].name.from)
		if slices.ContainsFunc(p.nodes[element+1:id], func(n node) bool { return p.qualifiedName(n.name) == p.Name(id) }) {
			return p.malformed(at, "attribute %s is repeated", p.Name(id))
		}
		p.deferRefusal(at, "attribute %s is repeated under another prefix", p.Name(id))
	}
	return nil
}

// qualify sets the namespace of a node from its prefix.
func (p *parser) qualify(id ID) {
	n := &p.nodes[id]
	var bound bool
	n.namespace, bound = p.scope.lookup(p.prefix(n.name))
	if !bound {
		p.deferRefusal(int(n.name.from), "namespace prefix %s is not declared", p.prefix(n.name))
	}
}

// declare turns an xmlns attribute into a declaration.
func (p *parser) declare(id ID) {
	n := &p.nodes[id]
	n.kind, n.namespace = Declaration, xmlnsNamespaceID
	b := binding{namespace: p.intern(p.Value(id)), element: n.parent}
	if n.name.prefixed() {
		b.prefix = p.Local(id)
	}
	switch entity, unknown := p.unknown[id]; {
	case unknown && p.refusal == nil:
		p.refusal = p.needsDTD(entity)
	case b.prefix == "xmlns" || b.namespace == xmlnsNamespaceID || (b.prefix == "xml") != (b.namespace == xmlNamespaceID):
		p.deferRefusal(int(n.name.from), "%s binds a reserved prefix or namespace", p.Name(id))
	case b.prefix != "" && b.namespace == noNamespaceID:
		p.deferRefusal(int(n.name.from), "%s is empty", p.Name(id))
	}
	p.scope.bind(b)
}

// intern numbers a namespace, so that names compare in constant time however
// long it is.
func (p *parser) intern(namespace string) int32 {
	id := slices.Index(p.namespaces[:min(maxLinearSearch, len(p.namespaces))], namespace)
	if id >= 0 {
		return int32(id)
	}
	if id, ok := p.scope.namespaceIDs[namespace]; ok {
		return int32(id)
	}
	id = len(p.namespaces)
	if id == maxLinearSearch {
		p.scope.namespaceIDs = map[string]int{}
	}
	if id >= maxLinearSearch {
		p.scope.namespaceIDs[namespace] = id
	}
	p.namespaces = append(p.namespaces, namespace)
	return int32(id)
}
