package xmlpath

import (
	"slices"

	"github.com/waybill-go/waybill/xmldoc/internal/xmltree"
)

// A step is one step of a location path.
type step struct {
	axis       axis
	test       nodeTest
	predicates []condition
	counts     bool // a predicate reads positions, so each context is filtered alone
	limit      int  // if not 0, only this many nodes along the axis matter

	tree  *xmltree.Tree
	nodes []xmltree.ID
	room  int  // how many more nodes the present walk may add; without a limit it is never 0
	prune bool // a walk ends where it joins an earlier one
	seen  marks
}

// take returns the nodes that the step reaches from contexts. Both are in
// document order.
func (s *step) take(f focus, contexts []xmltree.ID) []xmltree.ID {
	tree, before := f.tree, s.capacity()
	if s.axis.lastCovers && !s.counts && len(contexts) > 1 {
		contexts = contexts[len(contexts)-1:]
	}
	overlap := s.axis.overlaps && len(contexts) > 1
	if overlap {
		s.seen.reset(tree)
	}
	s.tree, s.nodes, s.prune = tree, s.nodes[:0], overlap && !s.counts
	for _, context := range contexts {
		if tree.NeedsDTD() && s.axis.unknown != nil {
			haltOn(s.axis.unknown(tree, context))
		}
		start := len(s.nodes)
		s.room = s.limit
		s.axis.walk(s, context)
		f.meter.spend(s.reach(context))
		if now := s.capacity(); now != before {
			f.meter.grew(now - before)
			before = now
		}
		if s.counts {
			kept := keep(f, s.nodes[start:], s.predicates)
			if overlap {
				kept = slices.DeleteFunc(kept, s.seen.visit)
			}
			s.nodes = s.nodes[:start+len(kept)]
		}
	}
	if !slices.IsSorted(s.nodes) {
		slices.Sort(s.nodes)
	}
	if s.counts {
		return s.nodes
	}
	return keep(f, s.nodes, s.predicates)
}

// capacity is how many nodes the step has room for.
func (s *step) capacity() int { return cap(s.nodes) + len(s.seen.rounds) }

// reach is the most nodes that a walk from n can pass.
func (s *step) reach(n xmltree.ID) int {
	if !s.axis.inward {
		n = 0
	}
	return int(s.tree.End(n) - n)
}

// offer takes the next node along the axis, and reports whether to go on.
func (s *step) offer(n xmltree.ID) bool {
	if s.prune && s.seen.visit(n) {
		return false
	}
	if !s.test.matches(s.tree, n) {
		return true
	}
	s.nodes = append(s.nodes, n)
	s.room--
	return s.room != 0
}

// marks is a set of nodes that empties in constant time.
type marks struct {
	rounds []uint32 // the round in which each node was last visited
	round  uint32
}

func (m *marks) reset(tree *xmltree.Tree) {
	if m.round++; m.round == 0 || len(m.rounds) < int(tree.End(0)) {
		m.rounds, m.round = make([]uint32, tree.End(0)), 1
	}
}

// visit adds n, and reports whether it was there already.
func (m *marks) visit(n xmltree.ID) (again bool) {
	again, m.rounds[n] = m.rounds[n] == m.round, m.round
	return again
}
