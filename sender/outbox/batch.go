package outbox

import (
	"context"
	"fmt"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/sqlstore"
)

// A row is a pending message in a batch, and how its latest send ended.
type row struct {
	id          int64
	orderingKey int64
	destination string
	message     broker.Message
	route       broker.Route
	// behindParked says that a row with the same ordering key is parked.
	behindParked bool
	// hasInsertTime says that the row is of version 1, and its message seems to have the
	// time of its insert and not one of its own.
	hasInsertTime bool

	sent bool
	err  error
	// refusedAlone says that the broker has refused it once when no other row could be the cause.
	refusedAlone bool
}

// maxClockSkew is how far the application's clock may have been from the database's.
const maxClockSkew = 5 * time.Minute

// poll returns the next batch, in order. A damaged row has its err set.
func (t *leaderTerm) poll(ctx context.Context) (rows []*row, err error) {
	ctx, cancel := context.WithTimeout(ctx, operationTimeout)
	defer cancel()
	err = t.poller.Poll(ctx, func(p sqlstore.PendingRow[payload]) {
		r := &row{id: p.ID, orderingKey: p.OrderingKey, destination: p.Destination, behindParked: p.Blocked}
		r.message, r.route, r.err = p.Payload.decode()
		r.hasInsertTime = r.err == nil && p.Payload.message[0] == 1 && r.message.Time.Sub(time.UnixMilli(p.Created)).Abs() < maxClockSkew
		rows = append(rows, r)
	})
	if err != nil {
		return nil, fmt.Errorf("read pending rows: %w", err)
	}
	return rows, nil
}

// batchTimeLimit cuts short a batch that one busy key would draw out. It bounds what a
// crash doubles when sending at least once, and how long newer rows wait for the next batch.
const batchTimeLimit = 500 * time.Millisecond

// sendBatch holds the rows that are behind a parked one, and gives each target its share
// of the others. Rows that it doesn't get to stay pending for the next batch.
func (t *leaderTerm) sendBatch(ctx context.Context, rows []*row) error {
	held, rows := split(rows, func(r *row) bool { return r.behindParked })
	if len(held) > 0 {
		err := t.writeAsLeader(ctx, "hold rows", func(tx sqlstore.Tx) error { return t.queue.Hold(tx, idsOf(held), t.destinations) })
		if err != nil {
			return err
		}
	}
	stoppedKeys, began := map[int64]bool{}, time.Now()
	for _, phase := range t.splitIntoPhases(rows) {
		for len(phase) > 0 {
			s := targetSend{term: t, target: t.activeTargets[phase[0].destination], stoppedKeys: stoppedKeys}
			rows, phase = split(phase, func(r *row) bool { return t.activeTargets[r.destination] == s.target })
			if err := s.run(ctx, rows); err != nil {
				return err
			}
		}
		if time.Since(began) > batchTimeLimit {
			break
		}
	}
	return nil
}

// splitIntoPhases divides a batch into parts that are sent one after another. Within a
// phase, all rows of an ordering key go to one target. A key that changes to another target
// goes on in the next phase, so that senders with different settings keep their common order.
func (t *leaderTerm) splitIntoPhases(rows []*row) (phases [][]*row) {
	if len(t.targets) == 1 {
		return [][]*row{rows}
	}
	type position struct {
		target *activeTarget
		phase  int
	}
	latest := map[int64]position{} // by ordering key
	for _, r := range rows {
		target := t.activeTargets[r.destination]
		at, seen := latest[r.orderingKey]
		if seen && at.target != target {
			at.phase++
		}
		if at.phase == len(phases) {
			phases = append(phases, nil)
		}
		phases[at.phase] = append(phases[at.phase], r)
		latest[r.orderingKey] = position{target, at.phase}
	}
	return phases
}

// idsOf returns the rows' ids as a JSON array.
func idsOf(rows []*row) string {
	ids := make([]int64, len(rows))
	for i, r := range rows {
		ids[i] = r.id
	}
	return sqlstore.JSONList(ids)
}

func firstError(rows []*row) error {
	for _, r := range rows {
		if r.err != nil {
			return fmt.Errorf("send row %d to %q: %w", r.id, r.message.Topic, r.err)
		}
	}
	return nil
}

// split divides rows by a test, and keeps their order.
func split(rows []*row, test func(*row) bool) (yes, no []*row) {
	for _, r := range rows {
		if test(r) {
			yes = append(yes, r)
		} else {
			no = append(no, r)
		}
	}
	return yes, no
}
