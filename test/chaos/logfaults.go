package main

import (
	"context"
	"errors"
	"time"

	"github.com/waybill-go/waybill/internal/wait"
	"github.com/waybill-go/waybill/test/chaos/check"
	"github.com/waybill-go/waybill/test/chaos/client"
	"github.com/waybill-go/waybill/test/chaos/history"
)

const (
	// partitionsAdded is what one fault adds. At most two come between two remakes.
	partitionsAdded = 2
	// minRefill is enough for every partition to get a message.
	minRefill = 300
	// severalSegments is enough for that in each of Iggy's partitions.
	severalSegments = 1500
)

// A logFault changes the orders' log.
type logFault struct {
	// change runs when the run has read the whole log. began has the ends as they were when the fault began.
	change     func(t *trial, ctx context.Context, began map[int32]int64) (history.Event, error)
	conditions []condition
	// cuts is whether it takes the newest messages. The senders stop for that, so that the run knows them all.
	cuts bool
	// effect is the count that shows that it had an effect.
	effect check.Count
}

var (
	deleteRecords = &fault{name: "delete records", onLog: &logFault{change: (*trial).deleteRecords, conditions: away, effect: check.Deletions}}
	addPartitions = &fault{name: "add partitions", onLog: &logFault{change: (*trial).addPartitions, conditions: anyCondition, effect: check.InAdded}}
	truncateLog   = &fault{name: "truncate log", onLog: &logFault{change: (*trial).truncate, conditions: anyCondition, cuts: true, effect: check.Truncations}}
	remakeTopic   = &fault{name: "remake topic", onLog: &logFault{change: (*trial).remake, conditions: anyCondition, cuts: true, effect: check.Remakes}}
	purgeTopic    = &fault{name: "purge topic", onLog: &logFault{change: (*trial).purge, conditions: anyCondition, cuts: true, effect: check.Purges}}
)

// injectLogFault needs all other faults to be over. It first lets the readers catch up, so that
// this fault can't destroy the evidence of what they skipped after the last.
func (t *trial) injectLogFault(ctx context.Context, s scheduledFault) error {
	// With new messages, only a reader that has opened again can catch up.
	if err := errors.Join(t.restartCrashedClients(ctx), t.fill(ctx, minRefill)); err != nil {
		return err
	}
	if err := t.catchUp(ctx); err != nil {
		return err
	}
	began := t.orders.ends()
	conditions, description := t.conditionsFor(s)
	t.recordFault(s, description)
	for c, state := range conditions {
		if err := c.enter(ctx, state); err != nil {
			return err
		}
	}
	if err := t.outrunReaders(ctx, s); err != nil {
		return err
	}
	e, err := s.onLog.change(t, ctx, began)
	if err != nil {
		return err
	}
	t.recorder.Record(e)
	if err := t.connect(ctx); err != nil {
		return err
	}
	t.startBackground(ctx)

	// A log that has grown past a reader's offset again gives it no hint. Every other time it stays shorter.
	refill := minRefill
	if s.round%2 == 0 {
		refill += len(e.Messages) * 3 / 2
		if e.Kind == history.Truncated {
			refill *= 3 // not all partitions were cut
		}
	}
	if err := errors.Join(wait.Sleep(ctx, 2*tick), t.fill(ctx, refill)); err != nil { // the hub's answers go first
		return err
	}
	for _, c := range t.processes {
		if state, reads := conditions[c]; reads {
			err = errors.Join(err, c.leave(ctx, state))
		} else if s.onLog.cuts {
			err = errors.Join(err, c.startAfter(ctx, 0))
		}
	}
	return err
}

// outrunReaders lets the log grow beyond the readers that are away, and then reads it to its end.
func (t *trial) outrunReaders(ctx context.Context, s scheduledFault) error {
	// A deletion takes the answers to a hub's open waits. A cut takes some, and the new log gets the rest.
	answering, n := max(s.length, replyDelay), severalSegments
	if s.onLog.cuts {
		answering, n = 5*tick, minRefill
	}
	err := errors.Join(wait.Sleep(ctx, answering), t.stopBackground(), t.fill(ctx, n), wait.Sleep(ctx, s.length-answering))
	if err != nil {
		return err
	}
	if s.onLog.cuts {
		t.stopClients(ctx, (*clientProcess).sends)
	}
	return t.orders.readToEnd(ctx, t.broker)
}

// fill stores at least n more orders.
func (t *trial) fill(ctx context.Context, n int) error {
	ctx, cancel := context.WithTimeoutCause(ctx, time.Minute, errors.New("the topic takes no messages"))
	defer cancel()
	for goal := t.progress.stored() + n; t.progress.stored() < goal; {
		entries, first := make([]history.Entry, n), history.FirstID(int(t.writers.Add(1)))
		for i := range entries {
			entries[i].ID = first + history.ID(i)
		}
		if err := errors.Join(t.send(func(s client.Sender) { s.Queue(ctx, entries...) }), wait.Sleep(ctx, tick)); err != nil {
			return errors.Join(err, context.Cause(ctx))
		}
	}
	return nil
}

func (t *trial) deleteRecords(ctx context.Context, _ map[int32]int64) (history.Event, error) {
	if t.keepsUncommitted {
		if err := t.waitUntilCaughtUp(ctx, t.groupsBehind); err != nil {
			return history.Event{}, err
		}
	}
	firsts, err := t.admin.deleteRecords(ctx, t.orders.topic, t.orders.ends())
	return history.Event{Kind: history.Deleted, Offsets: firsts}, err
}

func (t *trial) addPartitions(ctx context.Context, _ map[int32]int64) (history.Event, error) {
	e := history.Event{Kind: history.Added, Offsets: map[int32]int64{}}
	for range partitionsAdded {
		e.Offsets[int32(len(t.orders.next))] = 0
		t.orders.next = append(t.orders.next, 0)
	}
	return e, t.admin.growTo(ctx, t.orders.topic, len(t.orders.next))
}

// truncate cuts a third of the partitions below all readers, and a third above those that are away.
func (t *trial) truncate(ctx context.Context, began map[int32]int64) (history.Event, error) {
	from := map[int32]int64{}
	for partition, end := range t.orders.ends() {
		switch partition % 3 {
		case 0:
			from[partition] = began[partition] - 50
		case 1:
			from[partition] = (began[partition] + end) / 2
		}
	}
	bounds, err := t.broker.Bounds(ctx, t.orders.topic)
	if err != nil {
		return history.Event{}, err
	}
	for p, b := range bounds {
		if offset, cut := from[p.ID]; cut {
			from[p.ID] = max(offset, b.First+1)
		}
	}
	ends, err := t.admin.truncate(ctx, t.orders.topic, from)
	return t.orders.cut(history.Truncated, ends), err
}

// remake goes back to the first number of partitions.
func (t *trial) remake(ctx context.Context, _ map[int32]int64) (history.Event, error) {
	e := t.orders.cut(history.Remade, t.zeroOffsets())
	t.orders.next = t.orders.next[:partitions]
	return e, t.admin.deleteTopic(ctx, t.orders.topic) // connect creates it again
}

func (t *trial) purge(ctx context.Context, _ map[int32]int64) (history.Event, error) {
	return t.orders.cut(history.Purged, t.zeroOffsets()), t.admin.(purger).purge(ctx, t.orders.topic)
}

func (t *trial) zeroOffsets() map[int32]int64 {
	offsets := t.orders.ends()
	for partition := range offsets {
		offsets[partition] = 0
	}
	return offsets
}
