package meter

import "math"

// A flowGraph is the control-flow graph of a function, built for the complexity estimate.
//
// The compiler's memory grows with the number of branches times the variables that are
// live across them, so 15 KB of code can take hundreds of megabytes. Ordinary code also has
// thousands of branches and variables. Only a liveness analysis tells the two apart.
type flowGraph struct {
	nodes     []node
	current   int // the node being read
	variables map[int]*variable
	sets      int // instructions so far that set a variable
}

// A node is a basic block: a run of code without branches.
type node struct {
	from       []int // its predecessors
	extraEdges int   // edges that metering or the compiler adds inside it
	// maxChanged is an upper bound on the variables whose values differ between its predecessors.
	maxChanged int
	// checkedAddresses is an upper bound on the addresses known to be in bounds here, which
	// the compiler lists for each node. It is unreachable until an edge leads here.
	checkedAddresses int

	// liveCost takes one variable at a time, and marks the nodes that set it
	// and those at whose start it is live.
	lastSet, live *variable
}

// A variable is a local or a global.
type variable struct {
	reads, sets []int // the nodes that read and set it; a read after a set in the same node is left out
}

const unreachable = math.MaxInt

func newFlowGraph(nodes []node) flowGraph {
	return flowGraph{nodes: append(nodes[:0], node{}), variables: map[int]*variable{}}
}

// newNode returns a new node that nothing leads to yet.
func (f *flowGraph) newNode() int {
	f.nodes = append(f.nodes, node{checkedAddresses: unreachable})
	return len(f.nodes) - 1
}

// link adds an edge, and returns to.
func (f *flowGraph) link(from, to int) int {
	if checked := f.nodes[from].checkedAddresses; checked != unreachable {
		n := &f.nodes[to]
		n.from, n.checkedAddresses = append(n.from, from), min(n.checkedAddresses, checked)
	}
	return to
}

// split ends the current node and continues in a new one, which has that many extra edges.
func (f *flowGraph) split(added int) {
	f.current = f.link(f.current, f.newNode())
	f.nodes[f.current].extraEdges = added
}

// access records a load or a store in the current node.
func (f *flowGraph) access() {
	if n := &f.nodes[f.current]; n.checkedAddresses != unreachable {
		n.checkedAddresses++
	}
}

// use records that the current node reads or sets a variable.
func (f *flowGraph) use(id int, set bool) {
	v := f.variables[id]
	if v == nil {
		v = new(variable)
		f.variables[id] = v
	}
	here := func(nodes []int) bool { return len(nodes) > 0 && nodes[len(nodes)-1] == f.current }
	switch {
	case here(v.sets):
	case set:
		v.sets = append(v.sets, f.current)
		f.sets++
	case !here(v.reads):
		v.reads = append(v.reads, f.current)
	}
}

// A liveness is the cost of the variables that are live across the edges of a flowGraph.
type liveness struct {
	cost   int64
	merged int // values that merge where edges meet (phi nodes)
	moves  int // moves of those values, one for each edge
}

// liveCost runs the liveness analysis. It gives up once the cost is over limit.
func (f *flowGraph) liveCost(limit int64) (w liveness) {
	for _, n := range f.nodes {
		if n.checkedAddresses != unreachable {
			w.cost += int64(n.checkedAddresses) * int64(1+n.extraEdges) / addressesPerUnit
		}
	}
	for _, v := range f.variables {
		for _, i := range v.sets {
			f.nodes[i].lastSet = v
		}
		// A variable is live on every path from a read back to a set.
		for todo := v.reads; len(todo) > 0 && w.cost <= limit; {
			n := &f.nodes[todo[len(todo)-1]]
			todo = todo[:len(todo)-1]
			if n.live == v {
				continue
			}
			n.live = v
			w.cost += int64(len(n.from)+n.extraEdges) * costLive
			if len(n.from) > 1 && n.maxChanged > 0 {
				n.maxChanged--
				w.merged++
				w.moves += len(n.from)
				w.cost += int64(len(n.from)+n.extraEdges) * costMerge
			}
			for _, i := range n.from {
				if f.nodes[i].lastSet != v {
					todo = append(todo, i)
				}
			}
		}
	}
	return w
}
