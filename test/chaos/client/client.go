// Package client is the applications of a chaos run. Each is a process of its
// own, uses only Waybill's public API, and records what it does.
package client

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"io"
	"log"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/wait"
	"github.com/waybill-go/waybill/test/chaos/history"
	"github.com/waybill-go/waybill/test/faultnet"
)

// A Role is what a client does.
type Role string

// The roles.
const (
	Plain         Role = "plain"         // Send and SendBatch, often impatient
	Async         Role = "async"         // SendAsync
	Transactional Role = "transactional" // commits and rolls back
	PerPartition  Role = "trigger"       // Realtime
	PerKey        Role = "key-trigger"   // Realtime, in order per key
	AutoPoll      Role = "poll"          // Poll, finished by the next
	ManualPoll    Role = "manual-poll"   // Poll, committed in parts
	Awaiter       Role = "awaiter"       // Consumer.Await in a group
	Copier        Role = "copier"        // an exactly-once transform
	Follower      Role = "follower"      // Poll without a group
	Hub           Role = "hub"           // waits that save their cursors
	Producer      Role = "producer"      // SendIn, in SQL transactions that commit or roll back
	Relay         Role = "relay"         // the outbox's
	Inbox         Role = "inbox"         // a message handler on database/sql
	BatchInbox    Role = "batch-inbox"   // a batch handler on pgx
	Starter       Role = "starter"       // starts durable waits, changes some, and answers them
	Replica       Role = "replica"       // ends them
	Pipe          Role = "pipe"          // swaps its module by a call, and keeps its transactional ID
	WatchingPipe  Role = "watching-pipe" // watches a file, and has the default ID
)

// GroupID keeps the groups of different runs on one server apart.
func GroupID(topic, group string) string { return topic + "-" + group }

// A Spec is the first JSON value on a client's input. Commands follow, and the
// end of the input asks for an orderly stop.
type Spec struct {
	Role           Role
	Group          string // "" for none
	Gaps           GapPolicy
	Name           string // the same after a restart
	Writer         int    // new at each start
	URL, History   string
	Orders, Copies string                // the topics
	Partitions     int                   // of the copies
	Rate           float64               // messages a second
	Batch          int                   // the most messages in one
	Waits          map[history.ID]string // the cursors of the waits to resume

	Database       string        // its URL, or "" for none
	Start          time.Time     // of the trial
	Partition      *int32        // an inbox reads this one without joining its group
	CommitInterval time.Duration // an inbox's, or 0 for the usual one
	HideIDs        byte          // an inbox sees no outbox ids on one order in so many
	Unfenced       bool          // an inbox's compare-and-set is taken out

	To          string // the URL of a pipe's Copies, or "" for URL
	DeadLetters string // a pipe's topic
	AtLeastOnce bool   // a pipe does without transactions
	Stuck       bool   // a pipe's transform fails on the same keys until Heal
}

const (
	tick         = 100 * time.Millisecond
	closeTimeout = 10 * time.Second
)

type client struct {
	Spec
	*history.Recorder
	network network
	broker  broker.Broker
	next    history.ID
	round   int // of sending; what it decides happens even in the shortest run
	slow    atomic.Bool
	healed  atomic.Bool // at least once

	db          *sql.DB
	databaseNet *faultnet.Net // apart from the broker's, so that an owner that has lost its lease can still write

	// The settings of the next consumer.
	acceptGap bool
	logger    *slog.Logger
}

// Run is a client's whole life. An error is one that Waybill should have outlasted.
func Run(input io.Reader) error {
	var spec Spec
	decoder := json.NewDecoder(input)
	if err := decoder.Decode(&spec); err != nil {
		return err
	}
	recorder, err := history.NewRecorder(spec.History, history.ClientName(spec.Name, spec.Writer))
	if err != nil {
		return err
	}
	c := &client{Spec: spec, Recorder: recorder, next: history.FirstID(spec.Writer), network: network{faultnet.New()}, databaseNet: faultnet.New()}
	log.Printf("starting as writer %d", spec.Writer)

	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go func() {
		defer stop()
		c.followCommands(decoder)
	}()
	if spec.Database != "" {
		if c.db, err = c.openDatabase(); err != nil {
			return err
		}
		go c.recordLostCommits(ctx)
	}
	c.broker, err = Retry(ctx, func(ctx context.Context) (broker.Broker, error) { return c.network.open(ctx, spec.URL) })
	if err == nil {
		defer closeAndLog(c.broker)
		err = c.runRole(ctx)
	}
	if ctx.Err() != nil {
		log.Print("stopping as asked: ", err)
		return nil
	}
	return errors.Join(errors.New("the role has ended"), err)
}

func (c *client) runRole(ctx context.Context) error {
	runRole := map[Role]func(context.Context) error{
		Plain: c.sendPlain, Async: c.sendAsync, Transactional: c.sendTransactions,
		PerPartition: c.trigger, PerKey: c.trigger, AutoPoll: c.poll, ManualPoll: c.poll,
		Awaiter: c.awaitRush, Copier: c.copyOrders, Follower: c.follow, Hub: c.hub,
		Producer: c.produce, Relay: c.relay, Inbox: c.runInbox, BatchInbox: c.runInbox,
		Starter: c.startWaits, Replica: c.runReplica, Pipe: c.runPipe, WatchingPipe: c.runPipe,
	}[c.Role]
	if c.Gaps == "" || c.Role == Hub { // whose gaps end only waits
		return runRole(ctx)
	}
	return c.runPastGaps(ctx, runRole)
}

// Retry tries until it succeeds or ctx ends. Opening anything can fail in an outage.
func Retry[T any](ctx context.Context, try func(context.Context) (T, error)) (T, error) {
	for {
		attempt, cancel := context.WithTimeout(ctx, 15*time.Second)
		result, err := try(attempt)
		cancel()
		if err == nil || wait.Sleep(ctx, 2*tick) != nil {
			return result, err
		}
		log.Print("trying again: ", err)
	}
}

// ignoreTransient returns nil for an error that the manual tells a caller to expect in a fault.
func ignoreTransient(err error) error {
	if errors.Is(err, broker.ErrUnavailable) || errors.Is(err, broker.ErrRevoked) || errors.Is(err, context.DeadlineExceeded) {
		log.Print(err)
		time.Sleep(tick)
		return nil
	}
	return err
}

func closeAndLog(c interface{ Close(context.Context) error }) {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	if err := c.Close(ctx); err != nil {
		log.Print("close: ", err)
	}
}
