// Package xmltree parses XML 1.0 with namespaces into a pooled, flat array of
// nodes. It checks the whole document, in time linear in its size, and copies
// nothing: a node holds offsets into the source.
//
// The files:
//
//   - tree.go and value.go read a parsed document.
//   - parse.go, tag.go and chars.go parse the root element, namespace.go resolves
//     prefixes, and duplicate.go finds repeated attributes.
//   - prolog.go, doctype.go and reader.go parse what comes before the root element,
//     and encoding.go converts the source to UTF-8.
//   - entity.go tracks the entities of an external DTD, which is never fetched.
//   - error.go tells a malformed document from one that is only refused.
package xmltree

// The limits on a document.
const (
	MaxSize  = 64 << 20 // bytes, before and after conversion to UTF-8
	MaxDepth = 256      // levels of elements
	MaxNodes = 5_000_000
)

// A Kind is the type of a node.
type Kind uint8

// The kinds of node.
const (
	Root Kind = iota
	Element
	Text // with the CDATA sections that touch it
	Comment
	Instruction
	Attribute
	Declaration // an xmlns or xmlns:prefix attribute
)

// InTag reports whether nodes of this kind are written inside a start tag.
// They have a parent, but are not its children.
func (k Kind) InTag() bool { return k >= Attribute }

// An ID is a node's place in document order. The root is 0, and an element is
// followed by its attributes and declarations, then by its descendants.
type ID = int32

// A span is a range of bytes in the source.
type span struct{ from, to uint32 }

func spanOf(from, to int) span { return span{uint32(from), uint32(to)} }

// A name is the position of a qualified name in the source. local is where the part after the
// prefix starts, so without a prefix it equals from.
type name struct{ from, local, to uint32 }

func (n name) prefixed() bool { return n.local != n.from }

// A node has no pointers, so that the garbage collector skips the array.
type node struct {
	kind        Kind
	escaped     bool // the value has references or line ends that must be converted
	tokens      bool // the DOCTYPE gives the attribute a type that collapses spaces
	name        name
	value       span
	parent, end ID
	namespace   int32 // index into Tree.namespaces
}

// A Tree is a parsed document. Any number of goroutines may read it.
type Tree struct {
	src        string
	nodes      []node
	namespaces []string // namespace names, each once
	owner      *parser

	dtd     string               // the system identifier of the external DTD
	unknown map[ID]unknownEntity // nil in nearly every document
}

// Kind returns the type of node n.
func (t *Tree) Kind(n ID) Kind { return t.nodes[n].kind }

// Parent returns the parent of n, which for the root is the root.
func (t *Tree) Parent(n ID) ID { return t.nodes[n].parent }

// End returns the first ID after n, its attributes and its descendants.
func (t *Tree) End(n ID) ID { return t.nodes[n].end }

// Content returns the first ID after n and its attributes. That is its first
// child, or End(n) if it has none.
func (t *Tree) Content(n ID) ID {
	first, end := n+1, t.End(n)
	for first < end && t.Kind(first).InTag() {
		first++
	}
	return first
}

// Name returns the name of n as it is spelled, with its prefix.
func (t *Tree) Name(n ID) string { return t.qualifiedName(t.nodes[n].name) }

// Local returns the name of n without its prefix.
func (t *Tree) Local(n ID) string { return t.local(t.nodes[n].name) }

// Prefix returns the prefix of n's name, if any.
func (t *Tree) Prefix(n ID) string { return t.prefix(t.nodes[n].name) }

// Namespace returns the namespace of n's name, if any.
func (t *Tree) Namespace(n ID) string { return t.namespaces[t.nodes[n].namespace] }

func (t *Tree) qualifiedName(n name) string { return t.src[n.from:n.to] }

func (t *Tree) local(n name) string { return t.src[n.local:n.to] }

func (t *Tree) prefix(n name) string {
	if !n.prefixed() {
		return ""
	}
	return t.src[n.from : n.local-1]
}
