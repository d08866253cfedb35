package main

import (
	"context"
	"slices"
	"time"

	"github.com/waybill-go/waybill/test/chaos/check"
	"github.com/waybill-go/waybill/test/chaos/client"
	"github.com/waybill-go/waybill/test/chaos/history"
)

// An inboxSetup is what a plan with a database has beyond the others.
type inboxSetup struct {
	hideIDs  byte // of one order in so many, or of none if 0
	rivals   bool // every inbox reads the topic's one partition, and believes that it owns it
	unfenced bool
	// mendAfter is how long an order stays parked, so that its later events arrive, and faults strike meanwhile.
	mendAfter time.Duration
	// warmUp is how many clients must have recorded each kind of event before the run goes on.
	warmUp map[history.Kind]int

	waits       bool          // the inbox is that of durable waits
	firstOutage time.Duration // of all their replicas, before the faults
}

// freezeOwner outlasts the session and the lock on the partition's row, so the old owner wakes after a new one has gone on.
var freezeOwner = &fault{name: "freeze owner", membersOnly: true, alone: true, onClient: func(ctx context.Context, c *clientProcess, length time.Duration) error {
	return pause(ctx, c.process, client.HandlerTimeout+7*time.Second+length/2)
}}

var killDatabase = &fault{name: "kill database", onDatabase: func(ctx context.Context, d *database, length time.Duration) error {
	return d.kill(ctx, length)
}}

var databaseFaults = []*fault{
	killDatabase,
	{name: "cut off database", onClient: func(ctx context.Context, c *clientProcess, length time.Duration) error {
		return c.sendCommands(ctx, length/2, client.WithholdDatabase, client.CutDatabase, client.Heal)
	}},
	{name: "cut commits", onClient: func(ctx context.Context, c *clientProcess, length time.Duration) error {
		return c.sendCommands(ctx, length/5, slices.Repeat([]client.Command{client.CutCommit}, 5)...)
	}},
}

// inboxPlan takes events from the producers' transactions to the handlers'.
func inboxPlan(b *backend, s size) plan {
	p := plan{
		size: s, backend: b, name: "inbox", batch: largeBatch,
		kinds: slices.Concat(processFaults, databaseFaults, []*fault{freezeOwner}),
		clients: []clientSlot{
			{role: client.Producer}, {role: client.Producer}, {role: client.Relay}, {role: client.Relay},
			{client.Inbox, history.Workers}, {client.Inbox, history.Workers},
			{client.BatchInbox, history.Workers}, {client.BatchInbox, history.Workers},
		},
		inbox: &inboxSetup{mendAfter: 3 * time.Second, warmUp: map[history.Kind]int{history.CommitLost: 1}},
	}
	if p.faults < 2*len(p.kinds) { // a short run has each kind once
		p.faults = len(p.kinds)
	}
	p.minimum = check.Counts{
		check.Applied: p.messages, check.Faults: p.faults, check.DatabaseKills: p.faults / len(p.kinds),
		check.RolledBack: 1, check.LostCommits: 1, check.Parked: max(p.messages/2000, 1), check.Held: max(p.messages/2000, 1),
	}
	if b.transactions { // elsewhere the relay repeats, and the inbox needs the ids
		p.inbox.hideIDs = 2
	} else if p.faults >= 5*len(p.kinds) { // a few faults may cause none
		p.minimum[check.Repeats] = 1
	}
	return p
}

// rivalsPlan has two owners of one partition all the time, and only the compare-and-set between them.
func rivalsPlan(b *backend, s size) plan {
	return plan{
		size: size{seed: s.seed, messages: 500, gap: time.Second}, backend: b, name: "rivals", batch: largeBatch,
		clients: []clientSlot{{role: client.Producer}, {role: client.Relay}, {client.Inbox, history.Workers}, {client.Inbox, history.Workers}},
		inbox:   &inboxSetup{hideIDs: 1, rivals: true, warmUp: map[history.Kind]int{history.Fenced: 1}},
		minimum: check.Counts{check.Applied: 500, check.Fenced: 1},
	}
}

// unfencedPlan is rivalsPlan without the compare-and-set. Once both rivals are at work, each applies every event.
func unfencedPlan(b *backend, s size) plan {
	p := rivalsPlan(b, s)
	p.name, p.want, p.minimum = "unfenced", check.Repeated, check.Counts{check.Unfenced: 2}
	p.inbox.unfenced, p.inbox.warmUp = true, map[history.Kind]int{history.Unfenced: 2}
	return p
}

// warmUpInbox waits, while all is well, for what the plan must show and mustn't leave to luck.
func (t *trial) warmUpInbox(ctx context.Context) error {
	for _, c := range t.processes {
		if c.group != "" && t.inbox.warmUp[history.CommitLost] > 0 {
			if err := c.sendCommands(ctx, 0, client.CutCommit); err != nil {
				return err
			}
		}
	}
	return t.waitUntilCaughtUp(ctx, func(context.Context) error { return t.progress.lacks(t.inbox.warmUp) })
}
