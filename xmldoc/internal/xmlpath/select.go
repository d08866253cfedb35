package xmlpath

import (
	"slices"

	"github.com/waybill-go/waybill/xmldoc/internal/xmltree"
)

// A selector is an expression whose value is a node set.
type selector interface {
	// from returns the nodes in document order, each once. The slice is the
	// caller's until the next call.
	from(focus) []xmltree.ID
}

// An origin selects the root or the context node.
type origin struct {
	root bool
	node [1]xmltree.ID
}

func (o *origin) from(f focus) []xmltree.ID {
	if !o.root {
		o.node[0] = f.node
	}
	return o.node[:]
}

type path struct {
	start selector
	steps []*step
}

func (p *path) from(f focus) []xmltree.ID {
	nodes := p.start.from(f)
	for _, s := range p.steps {
		nodes = s.take(f, nodes)
	}
	return nodes
}

type filter struct {
	set        selector
	predicates []condition
}

func (s *filter) from(f focus) []xmltree.ID { return keep(f, s.set.from(f), s.predicates) }

type union struct {
	sets  []selector
	nodes []xmltree.ID
}

func (u *union) from(f focus) []xmltree.ID {
	u.nodes = u.nodes[:0]
	for _, set := range u.sets {
		room := cap(u.nodes)
		u.nodes = append(u.nodes, set.from(f)...)
		f.meter.grew(cap(u.nodes) - room)
		f.meter.spend(1 + len(u.nodes))
		slices.Sort(u.nodes)
		u.nodes = slices.Compact(u.nodes)
	}
	return u.nodes
}

// keep filters nodes in place, and numbers them afresh for each predicate.
func keep(f focus, nodes []xmltree.ID, predicates []condition) []xmltree.ID {
	for _, holds := range predicates {
		kept := nodes[:0]
		for i, n := range nodes {
			f.meter.spend(1)
			if holds(focus{f.tree, f.meter, n, i + 1, len(nodes)}) {
				kept = append(kept, n)
			}
		}
		nodes = kept
	}
	return nodes
}
