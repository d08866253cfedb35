package inbox

import (
	"errors"
	"time"

	"github.com/waybill-go/waybill/internal/sqlstore"
)

// A sizer says how many of the waiting messages the next transaction takes. That doubles
// while transactions succeed, from 1. After a failure it takes the batch apart: first what
// came before the suspects, and then half of those, until one is alone.
type sizer struct {
	cfg  *Config
	size int

	cleared, suspects int  // the next messages, in this order
	oneByOne          bool // each half with the bad suspect would take a time-out

	// ceiling keeps batches small after a deadlock. Large ones lock their rows in an order
	// that no handler chose, and a database may take a second to notice each deadlock.
	ceiling   int
	ceilingAt time.Time
}

// ceilingTime is how long a ceiling holds before it doubles.
const ceilingTime = 10 * time.Second

func newSizer(cfg *Config) sizer { return sizer{cfg: cfg, size: 1, ceiling: cfg.MaxBatch} }

func (s *sizer) next() int {
	switch {
	case s.cleared > 0:
		return min(s.cleared, s.ceiling)
	case s.suspects > 0 && s.oneByOne:
		return 1
	case s.suspects > 0:
		return min((s.suspects+1)/2, s.ceiling)
	}
	return s.size
}

// succeeded notes that the next n messages are done, and how long the handler took.
func (s *sizer) succeeded(n int, took time.Duration) {
	if s.ceiling < s.cfg.MaxBatch && time.Since(s.ceilingAt) >= ceilingTime {
		s.ceiling, s.ceilingAt = min(2*s.ceiling, s.cfg.MaxBatch), time.Now()
	}
	if n >= s.size && took < s.cfg.Timeout/4 {
		s.size = min(2*s.size, s.ceiling)
	}
	s.cleared, s.suspects = max(s.cleared-n, 0), max(s.suspects-max(n-s.cleared, 0), 0)
}

// failed notes that f's suspects are the next messages from from to to-1.
func (s *sizer) failed(from, to int, f *failure) {
	s.cleared, s.suspects, s.oneByOne, s.size = from, to-from, f.timedOut, max(s.size/2, 1)
	if errors.Is(f, sqlstore.ErrConflict) {
		s.ceiling, s.ceilingAt = max(to/4, 1), time.Now()
		s.size = min(s.size, s.ceiling)
	}
}

// forget drops the suspects, when they are parked or no longer next.
func (s *sizer) forget() { s.cleared, s.suspects = 0, 0 }
