package xmlpath

import (
	"slices"

	"github.com/waybill-go/waybill/xmldoc/internal/xmltree"
)

// A step is one step of a location path, such as Line[@Qty > 5].
type step struct {
	axis       axis
	test       nodeTest
	predicates []condition
	positional bool // a predicate reads positions, so each context node's results are filtered separately
	limit      int  // if not 0, only this many nodes along the axis matter

	// The evaluation in progress.
	tree      *xmltree.Tree
	nodes     []xmltree.ID
	remaining int  // how many more nodes the current walk may add; without a limit it is never 0
	prune     bool // a walk stops at a node that an earlier walk visited
	seen      visitedSet
}

// apply returns the nodes that the step reaches from contexts. Both are in
// document order.
func (s *step) apply(ec evalContext, contexts []xmltree.ID) []xmltree.ID {
	tree, before := ec.tree, s.capacity()
	if s.axis.lastSuffices && !s.positional && len(contexts) > 1 {
		contexts = contexts[len(contexts)-1:]
	}
	overlap := s.axis.overlaps && len(contexts) > 1
	if overlap {
		s.seen.reset(tree)
	}
	s.tree, s.nodes, s.prune = tree, s.nodes[:0], overlap && !s.positional
	for _, context := range contexts {
		if tree.NeedsDTD() && s.axis.checkEntities != nil {
			abortIfUnknown(s.axis.checkEntities(tree, context))
		}
		start := len(s.nodes)
		s.remaining = s.limit
		s.axis.walk(s, context)
		ec.limiter.addWork(s.maxVisited(context))
		if now := s.capacity(); now != before {
			ec.limiter.addNodes(now - before)
			before = now
		}
		if s.positional {
			kept := applyPredicates(ec, s.nodes[start:], s.predicates)
			if overlap {
				kept = slices.DeleteFunc(kept, s.seen.visit)
			}
			s.nodes = s.nodes[:start+len(kept)]
		}
	}
	if !slices.IsSorted(s.nodes) {
		slices.Sort(s.nodes)
	}
	if s.positional {
		return s.nodes
	}
	return applyPredicates(ec, s.nodes, s.predicates)
}

// capacity returns how many nodes the step's buffers can hold.
func (s *step) capacity() int { return cap(s.nodes) + len(s.seen.generations) }

// maxVisited returns the most nodes that a walk from n can visit.
func (s *step) maxVisited(n xmltree.ID) int {
	if !s.axis.inSubtree {
		n = 0
	}
	return int(s.tree.End(n) - n)
}

// offer adds n to the result if it passes the node test, and reports whether the walk should
// go on.
func (s *step) offer(n xmltree.ID) bool {
	if s.prune && s.seen.visit(n) {
		return false
	}
	if !s.test.matches(s.tree, n) {
		return true
	}
	s.nodes = append(s.nodes, n)
	s.remaining--
	return s.remaining != 0
}

// A visitedSet is a set of nodes that can be emptied in constant time, by starting a new
// generation.
type visitedSet struct {
	generations []uint32 // the generation in which each node was last visited
	generation  uint32
}

func (v *visitedSet) reset(tree *xmltree.Tree) {
	v.generation++
	if v.generation == 0 || len(v.generations) < int(tree.End(0)) {
		v.generations, v.generation = make([]uint32, tree.End(0)), 1
	}
}

// visit adds n, and reports whether it was there already.
func (v *visitedSet) visit(n xmltree.ID) (again bool) {
	again, v.generations[n] = v.generations[n] == v.generation, v.generation
	return again
}
