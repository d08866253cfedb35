package keyorder

import "time"

// A lowered Limit doubles again, in case the server's was raised: every second,
// but after each try that was refused it first waits twice as long, up to a minute.
const raiseInterval, longestWait = time.Second, time.Minute

// A Limit is the size of batch that a partition takes, as its refusals show it.
// Asking the server would need a right, go stale, and say nothing of compressed batches.
type Limit struct {
	bytes  int // 0 is no limit
	raise  time.Time
	raised bool          // since the latest refusal
	wait   time.Duration // from the latest refusal to raise
}

// Lower halves the limit below the size that was refused.
func (l *Limit) Lower(refused int) {
	switch {
	case l.bytes == 0 && time.Since(l.raise) > longestWait:
		l.wait = raiseInterval
	case l.raised:
		l.wait = min(2*l.wait, longestWait)
	}
	l.bytes, l.raise, l.raised = max(refused/2, 1), time.Now().Add(l.wait), false
}

// Bytes returns the limit, which is at most ceiling.
func (l *Limit) Bytes(ceiling int) int {
	for l.bytes > 0 && l.bytes < ceiling && time.Since(l.raise) >= 0 {
		l.bytes, l.raise, l.raised = 2*l.bytes, l.raise.Add(raiseInterval), true
	}
	if l.bytes == 0 || l.bytes >= ceiling {
		l.bytes = 0
		return ceiling
	}
	return l.bytes
}
