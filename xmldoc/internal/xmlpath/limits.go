package xmlpath

import "errors"

// Limits bound one evaluation. The zero Limits bound nothing.
type Limits struct {
	// Stop, if not nil, is polled, and its error ends the evaluation.
	Stop interface{ Err() error }
	// MaxBytes, if not 0, limits the estimated memory for node sets and text.
	MaxBytes int
}

// ErrMemory is the error of an evaluation that needs more than Limits.MaxBytes.
var ErrMemory = errors.New("the expression needs too much memory")

// pollInterval is the work between two polls of Limits.Stop, in nodes and bytes read.
const pollInterval = 1 << 14

// A limiter enforces the Limits on a plan. It stops an evaluation by panicking with an abort,
// since that is the only way to get out of the engine.
type limiter struct {
	Limits
	work     int // since the last poll
	setBytes int // the bytes in the plan's node sets, which it keeps between evaluations
}

// An abort is the panic value that ends an evaluation. Expr.run returns its cause.
type abort struct{ cause error }

func (l *limiter) addWork(work int) {
	l.work += work
	if l.work > pollInterval {
		l.poll()
	}
}

func (l *limiter) poll() {
	l.work = 0
	if l.Stop != nil {
		if err := l.Stop.Err(); err != nil {
			panic(abort{err})
		}
	}
}

// addNodes records that the capacity of a node set grew by that many nodes.
func (l *limiter) addNodes(nodes int) {
	l.setBytes += 4 * nodes
	l.checkMemory(0)
}

// checkMemory aborts if the node sets and that many bytes of text are over the limit.
func (l *limiter) checkMemory(text int) {
	if l.MaxBytes > 0 && l.setBytes+text > l.MaxBytes {
		panic(abort{ErrMemory})
	}
}
