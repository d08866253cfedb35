package keyorder

import "time"

// A lowered Limit doubles every raiseInterval, in case the server's limit was raised. Each time that leads to
// another refusal, the wait before the first doubling gets twice as long, up to longestWait.
const raiseInterval, longestWait = time.Second, time.Minute

// A Limit is the batch size that a partition accepts, learned from its refusals. Reading the topic's setting
// would need a permission, would go stale, and would say nothing about compressed batches. The zero Limit is
// no limit.
type Limit struct {
	bytes   int           // 0 is no limit
	raiseAt time.Time     // when bytes next doubles
	raised  bool          // whether it has doubled since the latest refusal
	wait    time.Duration // from the latest refusal to the first doubling
}

// Lower sets the limit to half the size that was refused.
func (l *Limit) Lower(refused int) {
	switch {
	case l.bytes == 0 && time.Since(l.raiseAt) > longestWait:
		l.wait = raiseInterval
	case l.raised:
		l.wait = min(2*l.wait, longestWait)
	}
	l.bytes, l.raiseAt, l.raised = max(refused/2, 1), time.Now().Add(l.wait), false
}

// Bytes returns the limit, which is at most ceiling.
func (l *Limit) Bytes(ceiling int) int {
	for l.bytes > 0 && l.bytes < ceiling && time.Since(l.raiseAt) >= 0 {
		l.bytes, l.raiseAt, l.raised = 2*l.bytes, l.raiseAt.Add(raiseInterval), true
	}
	if l.bytes == 0 || l.bytes >= ceiling {
		l.bytes = 0
		return ceiling
	}
	return l.bytes
}
