package xmlpath

import (
	"strconv"

	"github.com/antchfx/xpath"

	"github.com/waybill-go/waybill/xmldoc/internal/xmltree"
)

// A place says where a navigator is: in the document, or on one of the three levels of the
// made-up tree that holds a scalarExpr's inputs.
type place uint8

const (
	inDocument  place = iota
	aboveInputs       // the made-up root
	onInput           // one of its children: in0, in1, ...
	onMember          // a node of that input's node set
)

// A navigator is the xpath.NodeNavigator through which the engine reads a scalarExpr's inputs.
// In the document itself it can only reach the attributes of ancestors, which lang() needs.
type navigator struct {
	*scalarExpr
	node   xmltree.ID
	place  place
	input  int32 // index into scalarExpr.inputs
	member int32 // index into that input's nodes
}

// The engine has no type for an instruction. Of an element it asks only for
// the name and the value, since node tests are not left to it.
var nodeTypes = [...]xpath.NodeType{
	xmltree.Root:        xpath.RootNode,
	xmltree.Element:     xpath.ElementNode,
	xmltree.Text:        xpath.TextNode,
	xmltree.Comment:     xpath.CommentNode,
	xmltree.Instruction: xpath.ElementNode,
	xmltree.Attribute:   xpath.AttributeNode,
}

func (n *navigator) NodeType() xpath.NodeType {
	if n.place == onInput {
		return xpath.ElementNode
	}
	return nodeTypes[n.tree.Kind(n.node)]
}

func (n *navigator) LocalName() string {
	if n.place == onInput {
		return n.inputs[n.input].name
	}
	return n.read(n.tree.Local(n.node))
}

func (n *navigator) Value() string {
	if n.place == onInput {
		return strconv.Itoa(n.inputs[n.input].number)
	}
	return n.read(n.value(n.node))
}

func (n *navigator) Prefix() string { return n.read(n.tree.Prefix(n.node)) }

func (n *navigator) NamespaceURL() string { return n.read(n.tree.Namespace(n.node)) }

// read counts text that goes to the engine against the limits. The members of a set that is
// compared or summed add no memory, since the engine drops them one by one. They still add
// work, since each may be compared with all the text that is held.
func (n *navigator) read(text string) string {
	if n.place != onMember || n.inputs[n.input].usage != allNodes {
		n.textBytes += len(text) * n.copies
		n.limiter.checkMemory(n.textBytes)
	}
	n.limiter.addWork(n.textBytes)
	return text
}

func (n *navigator) Identity() uint64 { return uint64(n.node) }

func (n *navigator) Copy() xpath.NodeNavigator { return new(*n) }

func (n *navigator) MoveTo(other xpath.NodeNavigator) bool {
	*n = *other.(*navigator)
	return true
}

// MoveToRoot leads to the inputs: they are the only absolute paths that the engine sees.
func (n *navigator) MoveToRoot() { n.place, n.node = aboveInputs, 0 }

func (n *navigator) MoveToParent() bool { return n.moveIf(n.node != 0, n.tree.Parent(n.node)) }

func (n *navigator) MoveToChild() bool {
	switch n.place {
	case aboveInputs:
		n.place, n.input = onInput, 0
		return true
	case onInput:
		return n.moveToMember(0)
	}
	return false
}

func (n *navigator) MoveToNext() bool {
	switch n.place {
	case onInput:
		n.limiter.addWork(1)
		n.input++
		return int(n.input) < len(n.inputs)
	case onMember:
		return n.moveToMember(n.member + 1)
	}
	return false
}

func (n *navigator) MoveToPrevious() bool { return false }

func (n *navigator) MoveToFirst() bool { return false }

func (n *navigator) MoveToNextAttribute() bool {
	next := n.node + 1
	for next < n.tree.End(0) && n.tree.Kind(next) == xmltree.Declaration {
		next++
	}
	n.limiter.addWork(int(next - n.node))
	return n.moveIf(next < n.tree.End(0) && n.tree.Kind(next) == xmltree.Attribute, next)
}

func (n *navigator) moveToMember(i int32) bool {
	nodes := n.inputs[n.input].nodes
	if int(i) == len(nodes) {
		return false
	}
	n.place, n.member, n.node = onMember, i, nodes[i]
	return true
}

func (n *navigator) moveIf(possible bool, to xmltree.ID) bool {
	if possible {
		n.node = to
	}
	return possible
}
