package inbox

import "time"

// A sizer says how many of the waiting messages the next transaction takes. That doubles
// while transactions succeed, from 1. After a failure it takes the batch apart: first what
// came before the suspects, and then half of those, until one is alone.
type sizer struct {
	max  int
	size int

	cleared, suspects int // the next messages, in this order

	// ceiling keeps batches small after a deadlock. Large ones lock their rows in an order
	// that no handler chose, and a database may take a second to notice each deadlock.
	ceiling   int
	ceilingAt time.Time
}

// ceilingTime is how long a ceiling holds before it doubles.
const ceilingTime = 10 * time.Second

func newSizer(maxBatch int) sizer { return sizer{max: maxBatch, size: 1, ceiling: maxBatch} }

func (s *sizer) next() int {
	switch {
	case s.cleared > 0:
		return min(s.cleared, s.ceiling)
	case s.suspects > 0:
		return min((s.suspects+1)/2, s.ceiling)
	}
	return s.size
}

// succeeded notes that the next n messages are done.
func (s *sizer) succeeded(n int) {
	if s.ceiling < s.max && time.Since(s.ceilingAt) >= ceilingTime {
		s.ceiling, s.ceilingAt = min(2*s.ceiling, s.max), time.Now()
	}
	if n >= s.size {
		s.size = min(2*s.size, s.ceiling)
	}
	s.cleared, s.suspects = max(s.cleared-n, 0), max(s.suspects-max(n-s.cleared, 0), 0)
}

// failed notes that the suspects are the next messages from from to to-1.
func (s *sizer) failed(from, to int, deadlock bool) {
	s.cleared, s.suspects, s.size = from, to-from, max(s.size/2, 1)
	if deadlock {
		s.ceiling, s.ceilingAt = max(to/4, 1), time.Now()
		s.size = min(s.size, s.ceiling)
	}
}

// forget drops the suspects, when they are parked or no longer next.
func (s *sizer) forget() { s.cleared, s.suspects = 0, 0 }
