package xmlpath

import (
	"slices"

	"github.com/waybill-go/waybill/xmldoc/internal/xmltree"
)

// A selector is an expression whose value is a node set.
type selector interface {
	// from returns the nodes in document order, each once. The slice is the
	// caller's until the next call.
	from(evalContext) []xmltree.ID
}

// An origin selects the root or the context node.
type origin struct {
	root bool
	node [1]xmltree.ID
}

func (o *origin) from(ec evalContext) []xmltree.ID {
	if !o.root {
		o.node[0] = ec.node
	}
	return o.node[:]
}

// A path is a location path: steps applied to a node set in turn.
type path struct {
	start selector
	steps []*step
}

func (p *path) from(ec evalContext) []xmltree.ID {
	nodes := p.start.from(ec)
	for _, s := range p.steps {
		nodes = s.apply(ec, nodes)
	}
	return nodes
}

// A filter applies predicates to a whole node set, as in (//a)[1].
type filter struct {
	set        selector
	predicates []condition
}

func (s *filter) from(ec evalContext) []xmltree.ID {
	return applyPredicates(ec, s.set.from(ec), s.predicates)
}

// A union is the | operator.
type union struct {
	sets  []selector
	nodes []xmltree.ID
}

func (u *union) from(ec evalContext) []xmltree.ID {
	u.nodes = u.nodes[:0]
	for _, set := range u.sets {
		before := cap(u.nodes)
		u.nodes = append(u.nodes, set.from(ec)...)
		ec.limiter.addNodes(cap(u.nodes) - before)
		ec.limiter.addWork(1 + len(u.nodes))
		slices.Sort(u.nodes)
		u.nodes = slices.Compact(u.nodes)
	}
	return u.nodes
}

// applyPredicates filters nodes in place. Each predicate sees positions among the nodes that
// the one before it kept.
func applyPredicates(ec evalContext, nodes []xmltree.ID, predicates []condition) []xmltree.ID {
	for _, holds := range predicates {
		kept := nodes[:0]
		for i, n := range nodes {
			ec.limiter.addWork(1)
			if holds(evalContext{ec.tree, ec.limiter, n, i + 1, len(nodes)}) {
				kept = append(kept, n)
			}
		}
		nodes = kept
	}
	return nodes
}
