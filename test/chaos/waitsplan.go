package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/waybill-go/waybill/internal/wait"
	"github.com/waybill-go/waybill/test/chaos/check"
	"github.com/waybill-go/waybill/test/chaos/client"
	"github.com/waybill-go/waybill/test/chaos/history"
)

const (
	// messagesPerWait turns -messages into a number of waits.
	messagesPerWait = 10
	// shortOutage outlasts the deadline of most waits that are open when it begins.
	shortOutage = 3 * client.WaitLife / 2
	// longOutage outlasts the minute for which a replica looks back after a restart.
	longOutage = 70 * time.Second
	// deadlinesTopic is what the inbox lists a parked deadline under.
	deadlinesTopic = "(deadlines)"
)

var killReplicas = &fault{name: "kill all replicas", onGroup: func(ctx context.Context, t *trial, length time.Duration) error {
	return t.outage(ctx, shortOutage+length)
}}

// waitsPlan ends durable waits by replies, deadlines and cancellations. The orders' topic
// has confirmations, and that of the copies has cancellations.
func waitsPlan(b *backend, s size) plan {
	p := plan{
		size: s, backend: b, name: "waits",
		kinds: slices.Concat(processFaults, databaseFaults, []*fault{freezeOwner, killReplicas}),
		clients: []clientSlot{
			{role: client.Starter}, {role: client.Starter},
			{client.Replica, history.Workers}, {client.Replica, history.Workers}, {client.Replica, history.Workers},
		},
		inbox: &inboxSetup{mendAfter: 3 * time.Second, warmUp: map[history.Kind]int{history.CommitLost: 1}, waits: true, firstOutage: longOutage},
	}
	short := p.faults < 2*len(p.kinds)
	if short { // it has each of these once
		p.kinds = []*fault{killBroker, killClient, pauseClient, loseReplies, killDatabase}
		p.faults, p.inbox.firstOutage = len(p.kinds), shortOutage
	}
	p.messages = max(p.messages/messagesPerWait, 1)
	p.minimum = check.Counts{check.WaitsEnded: p.messages, check.Faults: p.faults, check.DatabaseKills: p.faults / len(p.kinds), check.LostCommits: 1}
	for _, count := range check.WaitCases {
		p.minimum[count] = 1
	}
	if short { // only a few replies are held, and none while the replicas are behind
		delete(p.minimum, check.Held)
	}
	return p
}

func (p plan) hasWaits() bool { return p.inbox != nil && p.inbox.waits }

// warmUpWaits has an outage while all else is well, so that replies are surely written in it.
// By then the first waits with a long life are nearly due.
func (t *trial) warmUpWaits(ctx context.Context) error {
	if err := t.warmUpInbox(ctx); err != nil {
		return err
	}
	if err := t.awaitDone(ctx, int(t.rate(client.Starter)*(client.LongLife-client.WaitLife).Seconds())); err != nil {
		return err
	}
	t.log.Printf("all replicas go down for %s", t.inbox.firstOutage)
	return t.outage(ctx, t.inbox.firstOutage)
}

// outage kills every replica, once their other faults are over. The starters go on.
func (t *trial) outage(ctx context.Context, length time.Duration) error {
	replicas := slices.DeleteFunc(slices.Clone(t.processes), func(c *clientProcess) bool { return c.role != client.Replica })
	return holdAll(ctx, replicas, func() (err error) {
		for _, c := range replicas {
			err = errors.Join(err, c.restartIfCrashed(ctx))
			c.kill()
		}
		t.recorder.Record(history.Event{Kind: history.AllDown})
		err = errors.Join(err, wait.Sleep(ctx, length))
		t.recorder.Record(history.Event{Kind: history.Restarting})
		for _, c := range replicas {
			err = errors.Join(err, c.startAfter(ctx, 0))
		}
		return err
	})
}

// holdAll calls f while no other fault has any of the clients.
func holdAll(ctx context.Context, clients []*clientProcess, f func() error) error {
	if len(clients) == 0 {
		return f()
	}
	return clients[0].busy.Do(ctx, func() error { return holdAll(ctx, clients[1:], f) })
}

// countWaits returns how many waits have ended, and how many are open.
func (d *database) countWaits(ctx context.Context) (ended, open int64, err error) {
	var started int64
	err = d.pool.QueryRow(ctx, "SELECT count(*) FILTER (WHERE change = $1), count(*) FILTER (WHERE change IN ($2, $3, $4)) FROM notes",
		history.Started, history.Replied, history.TimedOut, history.Cancelled).Scan(&started, &ended)
	return ended, started - ended, err
}

// catchUpWaits waits until no wait is open or parked, and the replicas are past the last reply of both topics.
func (t *trial) catchUpWaits(ctx context.Context) error {
	if err := errors.Join(t.orders.readToEnd(ctx, t.broker), t.copies.readToEnd(ctx, t.broker)); err != nil {
		return err
	}
	return t.waitUntilCaughtUp(ctx, func(ctx context.Context) error {
		offsets, err := t.committed(ctx, history.Workers, t.copies)
		if err != nil {
			return err
		}
		return errors.Join(checkCaughtUp("on the cancellations, the group", offsets, t.copies.present),
			t.groupsBehind(ctx), t.database.stillOpen(ctx), t.database.stillParked(ctx))
	})
}

// stillOpen returns an error unless the waits' own table is empty.
func (d *database) stillOpen(ctx context.Context) error {
	stats, err := d.waits.Stats(ctx)
	for kind, s := range stats {
		if s.Open > 0 {
			return fmt.Errorf("waits for a %s are still open: %+v", kind, s)
		}
	}
	return err
}

// readWaits reads what the run has left.
func (t *trial) readWaits(ctx context.Context) (*check.Waits, error) {
	w := &check.Waits{Timestamps: maps.Clone(t.orders.timestamps)}
	maps.Copy(w.Timestamps, t.copies.timestamps)
	stats, err := t.database.inbox.Stats(ctx)
	if err != nil {
		return nil, err
	}
	w.Parked, w.Held = stats.Parked, stats.Held
	rows, _ := t.database.pool.Query(ctx, "SELECT * FROM notes") // CollectRows has the error
	w.Notes, err = pgx.CollectRows(rows, pgx.RowToStructByName[history.Note])
	return w, err
}
