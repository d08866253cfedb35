package xmlpath

import "github.com/waybill-go/waybill/xmldoc/internal/xmltree"

// An axis is one of XPath's axes, such as child or ancestor.
type axis struct {
	// walk calls s.offer for each node along the axis, nearest first.
	walk func(s *step, from xmltree.ID)
	// checkEntities returns an error if an entity of the external DTD could add nodes to
	// the walk. It is nil for an axis where that can't happen.
	checkEntities func(t *xmltree.Tree, from xmltree.ID) *xmltree.Error
	inSubtree     bool // it stays within the context node's subtree
	reverse       bool // it goes against document order
	overlaps      bool // two context nodes can reach the same node
	lastSuffices  bool // the last context node reaches every node that the others reach
}

// These axes read the tree's array directly. The engine's own allocate at each move, and can't
// be interrupted.
var axes = map[string]axis{
	"self":               {walk: func(s *step, n xmltree.ID) { s.offer(n) }, inSubtree: true},
	"attribute":          {walk: attributes, inSubtree: true},
	"child":              {walk: children, checkEntities: (*xmltree.Tree).UnknownChild, inSubtree: true},
	"descendant":         {walk: descendants, checkEntities: (*xmltree.Tree).UnknownValue, inSubtree: true, overlaps: true},
	"descendant-or-self": {walk: orSelf(descendants), checkEntities: (*xmltree.Tree).UnknownValue, inSubtree: true, overlaps: true},
	"following":          {walk: following, checkEntities: unknownNode, overlaps: true},
	"following-sibling":  {walk: followingSiblings, checkEntities: unknownSibling, overlaps: true},
	"parent":             {walk: parent, reverse: true, overlaps: true},
	"ancestor":           {walk: ancestors, reverse: true, overlaps: true},
	"ancestor-or-self":   {walk: orSelf(ancestors), reverse: true, overlaps: true},
	"preceding":          {walk: preceding, checkEntities: unknownNode, reverse: true, overlaps: true, lastSuffices: true},
	"preceding-sibling":  {walk: precedingSiblings, checkEntities: unknownSibling, reverse: true, overlaps: true},
}

func unknownNode(t *xmltree.Tree, _ xmltree.ID) *xmltree.Error { return t.UnknownValue(0) }

func unknownSibling(t *xmltree.Tree, n xmltree.ID) *xmltree.Error { return t.UnknownChild(t.Parent(n)) }

func orSelf(walk func(*step, xmltree.ID)) func(*step, xmltree.ID) {
	return func(s *step, n xmltree.ID) {
		if s.offer(n) {
			walk(s, n)
		}
	}
}

func attributes(s *step, element xmltree.ID) {
	t := s.tree
	for n, end := element+1, t.End(element); n < end && t.Kind(n).InTag(); n++ {
		if t.Kind(n) == xmltree.Attribute && !s.offer(n) {
			return
		}
	}
}

func children(s *step, n xmltree.ID) { siblings(s, s.tree.Content(n), s.tree.End(n)) }

func followingSiblings(s *step, n xmltree.ID) {
	if t := s.tree; !t.Kind(n).InTag() {
		siblings(s, t.End(n), t.End(t.Parent(n)))
	}
}

func siblings(s *step, n, end xmltree.ID) {
	for n < end && s.offer(n) {
		n = s.tree.End(n)
	}
}

func descendants(s *step, n xmltree.ID) { nodesInRange(s, n+1, s.tree.End(n)) }

func following(s *step, n xmltree.ID) { nodesInRange(s, s.tree.End(n), s.tree.End(0)) }

func nodesInRange(s *step, n, end xmltree.ID) {
	for t := s.tree; n < end; n++ {
		if !t.Kind(n).InTag() && !s.offer(n) {
			return
		}
	}
}

func parent(s *step, n xmltree.ID) {
	if n != 0 {
		s.offer(s.tree.Parent(n))
	}
}

func ancestors(s *step, n xmltree.ID) {
	for n != 0 && s.offer(s.tree.Parent(n)) {
		n = s.tree.Parent(n)
	}
}

func preceding(s *step, from xmltree.ID) {
	for t, n := s.tree, from-1; n > 0; n-- {
		if isAncestor := t.End(n) > from; !isAncestor && !t.Kind(n).InTag() && !s.offer(n) {
			return
		}
	}
}

func precedingSiblings(s *step, from xmltree.ID) {
	t := s.tree
	for n, parent := from-1, t.Parent(from); n > parent; n-- {
		for t.Parent(n) != parent {
			n = t.Parent(n)
		}
		if t.Kind(n).InTag() || !s.offer(n) {
			return
		}
	}
}
