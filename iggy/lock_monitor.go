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

// The server never expires a mark, so whoever waits for a lock must find out whether its holder is
// alive. There are two ways to ask.
//
// A knock is a mark, which a live holder deletes. A knock that stays for a session timeout proves the
// holder dead. But Iggy 0.8 logs every change of a mark for ever, so a standby knocks only at first,
// and when a probe goes unanswered.
//
// A probe is a stored offset, which a live holder also deletes, and which isn't logged. It proves
// nothing, because one standby's probe can't be told from another's.
const (
	lockMark  = "waybill-lock-v1"
	knockMark = "waybill-knock-v1"
	probeName = "waybill-probe-v1"

	// A lock is refreshed this many times in a session timeout.
	refreshesPerSession = 20
	// A live holder is expected to answer within its session timeout divided by this.
	answerWaitDivisor = 5
)

// A lockID is the text of a lock mark: a random token, a dot, and the holder's session timeout in
// milliseconds.
type lockID string

func (id lockID) timeout() time.Duration {
	return time.Duration(lastNumber(string(id))) * time.Millisecond
}

func lastNumber(mark string) int64 {
	n, _ := strconv.ParseInt(mark[strings.LastIndexByte(mark, '.')+1:], 10, 64)
	return n
}

// lockIDs returns the loaded lock marks. There are several while readers race for the lock.
func (g *groupStore) lockIDs() (ids []lockID) {
	for _, mark := range g.marks(lockMark) {
		ids = append(ids, lockID(mark))
	}
	return ids
}

// clearKnocks deletes the loaded knocks, except those that are meant for another reader's lock.
func (g *groupStore) clearKnocks(ctx context.Context, ownID lockID) error {
	for _, knock := range g.marks(knockMark) {
		foreign := slices.ContainsFunc(g.lockIDs(), func(id lockID) bool { return id != ownID && strings.HasPrefix(knock, string(id)+".") })
		if !foreign {
			if err := g.removeMark(ctx, knockMark, knock); err != nil {
				return err
			}
		}
	}
	return nil
}

// probeConsumer is the consumer whose stored offset is the probe.
func (g *groupStore) probeConsumer() transport.Consumer {
	return transport.Consumer{Name: g.markPrefix(probeName) + "0"}
}

// findProbe returns the partition for the probe, its end, and whether a probe is set. That is the
// first partition that has had a message, since no other takes an offset. end is 0 if there is none.
func (g *groupStore) findProbe(ctx context.Context) (p broker.Partition, end int64, set bool, err error) {
	topic, err := g.conn.Topic(ctx, g.topic)
	id := slices.IndexFunc(topic.Partitions, func(bounds broker.Bounds) bool { return bounds.End > 0 })
	if err != nil || id < 0 {
		return p, 0, false, err
	}
	p = g.partition(int32(id))
	last, err := g.conn.Offset(ctx, g.probeConsumer(), p)
	return p, topic.Partitions[id].End, err == nil && last >= 0, err
}

// clearProbe deletes the probe, and reports whether there was one. A probe that stayed would hold up
// the topic's retention.
func (g *groupStore) clearProbe(ctx context.Context) (bool, error) {
	p, _, set, err := g.findProbe(ctx)
	if !set {
		return false, err
	}
	return true, g.conn.DeleteOffset(ctx, g.probeConsumer(), p)
}

// A lockMonitor watches another reader's lock, and breaks it if that reader is silent for its session
// timeout. Standbys and commits from outside use it.
type lockMonitor struct {
	holder      lockID
	holderAlive bool // whether the holder has ever answered a knock

	knock    string // the knock that awaits an answer, if any
	deadline time.Time

	probePartition                broker.Partition
	probeFirstSeen, probeLastSeen time.Time // when a probe was first and last seen, with no answer in between
}

// check loads the marks and, if another reader has the lock, takes the next step: it knocks, probes,
// notes an answer or breaks the lock.
func (m *lockMonitor) check(ctx context.Context, store *groupStore, ownID lockID) error {
	began := time.Now()
	if err := store.loadMarks(ctx); err != nil {
		m.knock = "" // start over, as the same outage may keep the holder from answering
		return err
	}
	ids := store.lockIDs()
	if len(ids) == 0 || slices.Contains(ids, ownID) {
		*m = lockMonitor{}
		return nil
	}
	if !slices.Contains(ids, m.holder) {
		*m = lockMonitor{holder: ids[0]}
	}
	switch {
	case m.knock == "" && m.holderAlive:
		if overdue, err := m.probe(ctx, store); err != nil || !overdue {
			return err
		}
		return m.sendKnock(ctx, store)
	case m.knock == "":
		return m.sendKnock(ctx, store)
	case !slices.Contains(store.marks(knockMark), m.knock):
		m.knock, m.holderAlive, m.probeFirstSeen = "", true, time.Time{}
	case began.After(m.deadline):
		if _, err := store.clearProbe(ctx); err != nil {
			return err
		}
		return store.removeMark(ctx, lockMark, string(m.holder))
	}
	return nil
}

// sendKnock adds a knock, or adopts one that is already waiting.
//
// A knock's name has the time when it was added, so that a series of runs that are each shorter than a
// session timeout gets past a dead holder. That time is from another machine's clock, so an adopted
// knock is always given some more time.
func (m *lockMonitor) sendKnock(ctx context.Context, store *groupStore) error {
	timeout, prefix := m.holder.timeout(), string(m.holder)+"."
	if waiting := cutPrefixes(store.marks(knockMark), prefix); len(waiting) > 0 {
		age := max(time.Since(time.UnixMicro(lastNumber(waiting[0]))), 0)
		m.knock, m.deadline = prefix+waiting[0], time.Now().Add(max(timeout-age, timeout/answerWaitDivisor))
		return nil
	}
	knock := prefix + strconv.FormatInt(time.Now().UnixMicro(), 10)
	if err := store.addMark(ctx, knockMark, knock); err != nil {
		return err
	}
	m.knock, m.deadline = knock, time.Now().Add(timeout)
	return nil
}

// probe sets a probe if there is none, and reports whether the answer is overdue. A topic without
// messages can't be probed, but it has no work for a standby either.
func (m *lockMonitor) probe(ctx context.Context, store *groupStore) (overdue bool, err error) {
	p, end, set, err := store.findProbe(ctx)
	if err != nil || end == 0 {
		return false, err
	}
	if p != m.probePartition && !m.probeFirstSeen.IsZero() {
		if err := store.conn.DeleteOffset(ctx, store.probeConsumer(), m.probePartition); err != nil {
			return false, err
		}
	}
	answerWait := m.holder.timeout() / answerWaitDivisor
	m.probePartition = p
	if !set {
		// Wait before the next probe, so that every standby sees the answer to the last.
		m.probeFirstSeen = time.Time{}
		if time.Since(m.probeLastSeen) < answerWait {
			return false, nil
		}
		if err := store.conn.StoreOffset(ctx, store.probeConsumer(), p, end-1); err != nil {
			return false, err
		}
	}
	m.probeLastSeen = time.Now()
	if m.probeFirstSeen.IsZero() {
		m.probeFirstSeen = m.probeLastSeen
	}
	return m.probeLastSeen.Sub(m.probeFirstSeen) > answerWait, nil
}
