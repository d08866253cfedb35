package iggy

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/iggy/internal/transport"
)

// The server never expires a mark, so whoever waits for a lock finds out whether its
// holder lives. It knocks: it adds a mark, which a live holder deletes.
//
// Iggy 0.8 logs each mark for ever, so a standby knocks only once, and then when it has
// doubts. In between it probes: it stores an offset, which a live holder deletes too.
// A probe is no proof, since one standby's can't be told from another's.
const (
	lockMark  = "waybill-lock-v1"
	knockMark = "waybill-knock-v1"
	probeName = "waybill-probe-v1"

	// A lock is looked after this many times in a session timeout.
	looksPerSession = 20
	// An answer is overdue after this share of a session timeout.
	overdue = 5
)

// A holder is the text of a lock mark: a random token, and a session timeout in milliseconds.
type holder string

func (h holder) timeout() time.Duration {
	return time.Duration(lastNumber(string(h))) * time.Millisecond
}

func lastNumber(mark string) int64 {
	n, _ := strconv.ParseInt(mark[strings.LastIndexByte(mark, '.')+1:], 10, 64)
	return n
}

// holders returns the listed lock marks. There are several while readers race for the lock.
func (l *ledger) holders() (holders []holder) {
	for _, mark := range l.marks(lockMark) {
		holders = append(holders, holder(mark))
	}
	return holders
}

// clearKnocks deletes the listed knocks, except those for a holder other than own.
func (l *ledger) clearKnocks(ctx context.Context, own holder) error {
	for _, knock := range l.marks(knockMark) {
		foreign := slices.ContainsFunc(l.holders(), func(h holder) bool { return h != own && strings.HasPrefix(knock, string(h)+".") })
		if !foreign {
			if err := l.remove(ctx, knockMark, knock); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *ledger) prober() transport.Consumer {
	return transport.Consumer{Name: l.prefix(probeName) + "0"}
}

// findProbe returns the first partition that takes an offset, and its end, which is 0 if there is none.
func (l *ledger) findProbe(ctx context.Context) (p broker.Partition, end int64, set bool, err error) {
	topic, err := l.conn.Topic(ctx, l.topic)
	id := slices.IndexFunc(topic.Partitions, func(ends broker.Bounds) bool { return ends.End > 0 })
	if err != nil || id < 0 {
		return p, 0, false, err
	}
	p = l.partition(int32(id))
	last, err := l.conn.Offset(ctx, l.prober(), p)
	return p, topic.Partitions[id].End, err == nil && last >= 0, err
}

// clearProbe reports whether there was one. One that stayed would hold up the topic's retention.
func (l *ledger) clearProbe(ctx context.Context) (bool, error) {
	p, _, set, err := l.findProbe(ctx)
	if !set {
		return false, err
	}
	return true, l.conn.DeleteOffset(ctx, l.prober(), p)
}

// A watch follows another reader's lock, and breaks it if that reader is silent for its session timeout.
type watch struct {
	holder   holder
	answered bool // whether the holder ever has

	knock    string // that is waiting for an answer
	deadline time.Time

	probed               broker.Partition
	probeSince, probeEnd time.Time // when a probe was first and last seen, with no answer in between
}

// look lists the marks and takes the next step, unless own is among the holders.
func (w *watch) look(ctx context.Context, book *ledger, own holder) error {
	began := time.Now()
	if err := book.list(ctx); err != nil {
		w.knock = "" // the holder may be cut off by the same outage
		return err
	}
	holders := book.holders()
	if len(holders) == 0 || slices.Contains(holders, own) {
		*w = watch{}
		return nil
	}
	if !slices.Contains(holders, w.holder) {
		*w = watch{holder: holders[0]}
	}
	switch {
	case w.knock == "" && w.answered:
		if doubt, err := w.probe(ctx, book); err != nil || !doubt {
			return err
		}
		return w.ask(ctx, book)
	case w.knock == "":
		return w.ask(ctx, book)
	case !slices.Contains(book.marks(knockMark), w.knock):
		w.knock, w.answered, w.probeSince = "", true, time.Time{}
	case began.After(w.deadline):
		if _, err := book.clearProbe(ctx); err != nil {
			return err
		}
		return book.remove(ctx, lockMark, string(w.holder))
	}
	return nil
}

// ask knocks, or takes up a knock that is waiting. The time in its name lets runs that are each
// shorter than a session get past a dead holder. It is from another clock, so some wait remains.
func (w *watch) ask(ctx context.Context, book *ledger) error {
	timeout, prefix := w.holder.timeout(), string(w.holder)+"."
	if waiting := withPrefix(book.marks(knockMark), prefix); len(waiting) > 0 {
		age := max(time.Since(time.UnixMicro(lastNumber(waiting[0]))), 0)
		w.knock, w.deadline = prefix+waiting[0], time.Now().Add(max(timeout-age, timeout/overdue))
		return nil
	}
	knock := prefix + strconv.FormatInt(time.Now().UnixMicro(), 10)
	if err := book.add(ctx, knockMark, knock); err != nil {
		return err
	}
	w.knock, w.deadline = knock, time.Now().Add(timeout)
	return nil
}

// probe reports whether a probe's answer is overdue. A topic without messages
// takes no probe, and has no work for a standby either.
func (w *watch) probe(ctx context.Context, book *ledger) (doubt bool, err error) {
	p, end, set, err := book.findProbe(ctx)
	if err != nil || end == 0 {
		return false, err
	}
	if p != w.probed && !w.probeSince.IsZero() {
		if err := book.conn.DeleteOffset(ctx, book.prober(), w.probed); err != nil {
			return false, err
		}
	}
	patience := w.holder.timeout() / overdue
	if w.probed = p; !set {
		// The pause lets every standby see the answer.
		if w.probeSince = (time.Time{}); time.Since(w.probeEnd) < patience {
			return false, nil
		}
		if err := book.conn.StoreOffset(ctx, book.prober(), p, end-1); err != nil {
			return false, err
		}
	}
	if w.probeEnd = time.Now(); w.probeSince.IsZero() {
		w.probeSince = w.probeEnd
	}
	return w.probeEnd.Sub(w.probeSince) > patience, nil
}
