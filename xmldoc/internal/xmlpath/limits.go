package xmlpath

import "errors"

// Limits bound one evaluation. The zero Limits bound nothing.
type Limits struct {
	// Watch is asked every so often, and its error ends the evaluation. A
	// context.Context is one.
	Watch interface{ Err() error }
	// Bytes, if not 0, bounds an estimate of the node sets and text held at once.
	Bytes int
}

// ErrMemory is the error of an evaluation that needs more than Limits.Bytes.
var ErrMemory = errors.New("the expression needs too much memory")

// interval is the work between two looks at the Watch, in nodes and bytes read.
const interval = 1 << 14

// A meter holds a plan to its Limits. It stops an evaluation by panicking with
// a halt, which also unwinds the engine.
type meter struct {
	Limits
	work int // since the last look at the Watch
	sets int // the bytes in the plan's node sets, which it keeps between evaluations
}

type halt struct{ cause error }

func (m *meter) spend(work int) {
	if m.work += work; m.work > interval {
		m.look()
	}
}

func (m *meter) look() {
	if m.work = 0; m.Watch != nil {
		if err := m.Watch.Err(); err != nil {
			panic(halt{err})
		}
	}
}

// grew notes that a node set took room for more nodes.
func (m *meter) grew(nodes int) {
	m.sets += 4 * nodes
	m.hold(0)
}

// hold checks that there is room for text beside the node sets.
func (m *meter) hold(text int) {
	if m.Bytes > 0 && m.sets+text > m.Bytes {
		panic(halt{ErrMemory})
	}
}
