package keyorder

import "time"

// raiseInterval is how often a lowered Limit doubles, in case the server's was raised.
const raiseInterval = time.Minute

// A Limit is the size of batch that a partition takes, as its refusals show it.
// Asking the server would need a right, go stale, and say nothing of compressed batches.
type Limit struct {
	bytes int // 0 is no limit
	since time.Time
}

// Lower halves the limit below the size that was refused.
func (l *Limit) Lower(refused int) { l.bytes, l.since = max(refused/2, 1), time.Now() }

// Bytes returns the limit, which is at most ceiling.
func (l *Limit) Bytes(ceiling int) int {
	for l.bytes > 0 && l.bytes < ceiling && time.Since(l.since) >= raiseInterval {
		l.bytes, l.since = 2*l.bytes, l.since.Add(raiseInterval)
	}
	if l.bytes == 0 || l.bytes >= ceiling {
		l.bytes = 0
		return ceiling
	}
	return l.bytes
}
