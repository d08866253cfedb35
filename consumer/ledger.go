package consumer

import (
	"slices"
	"sort"

	"github.com/waybill-go/waybill/broker"
)

// A ledger records which delivered messages of one partition are unfinished, and so how
// far it is safe to commit. Messages can finish in any order, and some offsets have no
// message. Its partitionState guards it.
type ledger struct {
	next       int64  // every offset before it has been delivered or skipped
	unfinished []span // sorted; every offset in a span is an unfinished message
}

// A span is the offsets from from to to-1.
type span struct{ from, to int64 }

// deliver records the messages as unfinished. They must follow all earlier ones.
func (l *ledger) deliver(messages []broker.Message) {
	for len(messages) > 0 {
		from, n := messages[0].Offset, len(messages)
		if messages[n-1].Offset != from+int64(n-1) {
			n = 1 // an offset is missing, so end the span before it
			for messages[n].Offset == from+int64(n) {
				n++
			}
		}
		l.next = from + int64(n)
		if last := len(l.unfinished) - 1; last >= 0 && l.unfinished[last].to == from {
			l.unfinished[last].to = l.next
		} else {
			l.unfinished = append(l.unfinished, span{from, l.next})
		}
		messages = messages[n:]
	}
}

// skipTo moves on to next, over offsets that need no work.
func (l *ledger) skipTo(next int64) { l.next = max(l.next, next) }

// finish marks every unfinished message in s as finished.
func (l *ledger) finish(s span) {
	if len(l.unfinished) > 0 && s.from <= l.unfinished[0].from && s.to < l.unfinished[0].to {
		l.unfinished[0].from = max(l.unfinished[0].from, s.to) // the usual case: messages finish in order
		return
	}
	// The spans from i to j-1 overlap s. Replace them with their parts outside it.
	i := sort.Search(len(l.unfinished), func(i int) bool { return l.unfinished[i].to > s.from })
	j := sort.Search(len(l.unfinished), func(j int) bool { return l.unfinished[j].from >= s.to })
	if i >= j {
		return
	}
	rest := make([]span, 0, 2)
	if first := l.unfinished[i]; first.from < s.from {
		rest = append(rest, span{first.from, s.from})
	}
	if last := l.unfinished[j-1]; last.to > s.to {
		rest = append(rest, span{s.to, last.to})
	}
	if i == 0 && len(rest) <= j {
		// Reslice at the front, where slices.Replace would move all the later spans.
		l.unfinished = l.unfinished[j-len(rest):]
		copy(l.unfinished, rest)
		return
	}
	l.unfinished = slices.Replace(l.unfinished, i, j, rest...)
}

// position returns the offset that is safe to commit: the first unfinished one.
func (l *ledger) position() int64 {
	if len(l.unfinished) > 0 {
		return l.unfinished[0].from
	}
	return l.next
}
