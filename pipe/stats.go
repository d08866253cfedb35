package pipe

import "sync"

// Stats counts what a pipe has finished since it was opened.
type Stats struct {
	// Read counts messages. Skipped are those of them that didn't match or had no output,
	// and SetAside those that became dead letters.
	Read, Skipped, SetAside int64
	// Sent counts outputs.
	Sent int64
}

// Stats returns the current counts.
func (p *Pipe) Stats() Stats { return p.stats.add(Stats{}) }

type counters struct {
	mu sync.Mutex
	Stats
}

func (c *counters) add(s Stats) (total Stats) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.Stats = Stats{c.Read + s.Read, c.Skipped + s.Skipped, c.SetAside + s.SetAside, c.Sent + s.Sent}
	return c.Stats
}
