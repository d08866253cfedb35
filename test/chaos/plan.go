package main

import (
	"slices"
	"time"

	"github.com/waybill-go/waybill/test/chaos/check"
	"github.com/waybill-go/waybill/test/chaos/client"
	"github.com/waybill-go/waybill/test/chaos/history"
)

const (
	partitions = 6
	largeBatch = 5000
	// smallBatch is less than a fetch, so that a slow reader is left with some.
	smallBatch = 100
	// logRate is about how many messages a second are sent while faults change the log.
	logRate = 200
)

// The group protocols of the kafka backend's clients.
const (
	classicProtocol  = "classic"
	consumerProtocol = "consumer"
	// mixedProtocols gives every other process that starts the consumer protocol, so that groups change their type.
	mixedProtocols = "mixed"
)

// A size is how much a run does.
type size struct {
	seed             uint64
	messages, faults int
	gap              time.Duration
	rounds           int // how often each fault on the log strikes
}

// A clientSlot is one client of a plan: its role, and its consumer group if it has one.
type clientSlot struct {
	role  client.Role
	group string
}

func (p clientSlot) sends() bool { return shares[p.role] > 0 || playsRounds(p.role) }

func playsRounds(role client.Role) bool { return role == client.Producer || role == client.Starter }

// A plan is one run on a backend.
type plan struct {
	size
	*backend
	name     string
	settings string // added to the URL
	protocol string // classicProtocol, consumerProtocol or mixedProtocols
	clients  []clientSlot
	batch    int
	gaps     client.GapPolicy
	kinds    []*fault
	minimum  check.Counts
	inbox    *inboxSetup // nil unless the plan has a database
	pipes    *pipeSetup  // nil unless it has pipes
	// want is what the checker must find, in a plan that is there to prove that it can.
	want check.Anomaly
}

// shares divides the messages among the senders.
var shares = map[client.Role]float64{client.Async: 0.35, client.Plain: 0.15, client.Transactional: 0.15}

// rate leaves room for the time in which a sender is dead or refused.
func (p plan) rate(role client.Role) float64 {
	needed := float64(p.messages) / (float64(max(p.faults, 1)) * p.gap.Seconds())
	if playsRounds(role) { // they share one rate and make up for lost time, but some events are rolled back
		return 1.1 * needed
	}
	if p.pipes != nil { // its two senders meet no faults of their own
		return needed / 2
	}
	return 1.6 * shares[role] * needed
}

func (p plan) firstPartitions() int {
	if p.inbox != nil && p.inbox.rivals {
		return 1
	}
	return partitions
}

func (p plan) maxPartitions() int {
	if slices.Contains(p.kinds, addPartitions) {
		return partitions + 2*partitionsAdded
	}
	return partitions
}

// safePlan leaves the log whole, so no reader may skip anything or report a gap.
func safePlan(b *backend, s size) plan {
	p := plan{
		size: s, backend: b, name: "safe", kinds: processFaults, batch: largeBatch,
		clients: []clientSlot{
			{role: client.Plain}, {role: client.Async}, {role: client.Async},
			{client.PerPartition, history.Workers}, {client.PerKey, history.Workers},
			{client.AutoPoll, history.Workers}, {client.ManualPoll, history.Workers},
			{client.Awaiter, history.Awaiters}, {client.Awaiter, history.Awaiters}, {role: client.Follower}, {role: client.Hub},
		},
		minimum: check.Counts{
			check.Acknowledged: s.messages, check.Worked: s.messages, check.Faults: s.faults, check.Commits: s.faults,
			check.Refused: 1, check.InDoubt: 1, check.Followed: 1, check.GroupMatches: 1, check.HubMatches: 1, check.LateMatches: 1,
		},
	}
	if !b.transactions {
		p.clients = append(p.clients, clientSlot{role: client.Plain})
		return p
	}
	p.clients = append(p.clients, clientSlot{role: client.Transactional}, clientSlot{client.Copier, history.Copiers}, clientSlot{client.Copier, history.Copiers})
	p.minimum[check.Copied], p.minimum[check.Transactions], p.minimum[check.RolledBack] = s.messages, 1, 1
	return p
}

func unsafePlan(b *backend, s size) plan {
	return plan{
		size:    size{seed: s.seed, messages: 500, faults: 2, gap: time.Second},
		backend: b, name: "unsafe", settings: "&" + b.unsafe.settings, want: b.unsafe.anomaly,
		clients: []clientSlot{{role: client.Async}}, kinds: []*fault{b.unsafe.fault},
	}
}

// logPlan changes the log under the readers, between the other faults.
func logPlan(b *backend, s size) plan {
	p := plan{
		backend: b, name: "log", settings: "&refresh_interval=1s", gaps: client.RecordGaps, batch: smallBatch,
		kinds: []*fault{deleteRecords, truncateLog, remakeTopic, addPartitions},
		clients: []clientSlot{
			{role: client.Plain}, {role: client.Async},
			{client.PerPartition, history.Workers}, {client.PerKey, history.Workers},
			{client.AutoPoll, history.Pollers}, {client.ManualPoll, history.Pollers},
			{client.Awaiter, history.Awaiters}, {role: client.Follower}, {role: client.Hub},
		},
		minimum: check.Counts{check.Worked: 1, check.Followed: 1, check.GroupMatches: 1, check.HubMatches: 1, check.GapErrors: 1},
	}
	if _, purges := b.admin.(purger); purges {
		p.kinds = append(p.kinds, purgeTopic)
	}
	for _, f := range p.kinds {
		p.minimum[f.onLog.effect] = s.rounds
	}
	if !b.keepsUncommitted {
		p.minimum[check.GapsAccepted] = 1
	}
	if b.transactions {
		p.clients = append(p.clients, clientSlot{client.Copier, history.Copiers})
		p.minimum[check.Copied] = 1
	}
	if s.rounds > 1 {
		p.kinds = append(p.kinds, processFaults...)
	} else { // a truncation kills the brokers anyway, and these take least time
		p.kinds = append(p.kinds, killClient, loseReplies)
	}
	p.size = size{seed: s.seed, faults: s.rounds * len(p.kinds), gap: s.gap}
	p.messages = int(logRate * float64(p.faults) * p.gap.Seconds())
	p.minimum[check.Faults] = p.faults
	return p
}

// carelessPlan has a follower that accepts gaps and records none.
func carelessPlan(b *backend, s size) plan {
	return plan{
		size:    size{seed: s.seed, messages: logRate, faults: 1, gap: time.Second},
		backend: b, name: "careless", gaps: client.HideGaps, batch: smallBatch, want: check.Lost,
		clients: []clientSlot{{role: client.Async}, {role: client.Follower}}, kinds: []*fault{deleteRecords},
	}
}
