package main

import (
	"math/rand/v2"
	"time"
)

// A scheduledFault is one fault of a run.
type scheduledFault struct {
	*fault
	targets []int // among the fault's candidates
	length  time.Duration
	round   int // how many of its kind have come before
}

// A deck deals 0 to n-1 in random order, and each of them once before any twice.
type deck struct {
	n    int
	left []int
}

func (d *deck) deal(random *rand.Rand, most int) []int {
	if len(d.left) == 0 {
		d.left = random.Perm(d.n)
	}
	hand := d.left[:min(most, len(d.left))]
	d.left = d.left[len(hand):]
	return hand
}

// schedule follows from the seed alone. Without a database, even a short one has every kind of fault strike every client.
func (p plan) schedule(candidates func(*fault) int) []scheduledFault {
	random := rand.New(rand.NewPCG(p.seed, 0))
	kinds, rounds := deck{n: len(p.kinds)}, max(p.faults/len(p.kinds), 1)
	targets := map[*fault]*deck{}
	for _, f := range p.kinds {
		targets[f] = &deck{n: candidates(f)}
	}
	scheduled, dealt := make([]scheduledFault, p.faults), map[*fault]int{}
	for i := range scheduled {
		f, most := p.kinds[kinds.deal(random, 1)[0]], 1
		switch {
		case f.onClient == nil || f.alone:
		case p.hasWaits() || p.pipes != nil: // some replicas go on, and take over
			most = 2
		case p.inbox != nil:
			most = 3
		default:
			most = max((targets[f].n+rounds-1)/rounds, 3)
		}
		// From well within the time-outs to beyond them all, unless faults come so fast that nothing would get done.
		length := 500*time.Millisecond + time.Duration(random.Int64N(int64(2*p.gap)))
		scheduled[i] = scheduledFault{f, targets[f].deal(random, most), length, dealt[f]}
		dealt[f]++
	}
	return scheduled
}
