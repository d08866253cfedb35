package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/wait"
	"github.com/waybill-go/waybill/test/chaos/check"
	"github.com/waybill-go/waybill/test/chaos/client"
	"github.com/waybill-go/waybill/test/chaos/history"
)

const tick = 100 * time.Millisecond

// A trial is a plan being carried out.
type trial struct {
	plan
	log            *log.Logger
	dir, history   string
	orders, copies *topicCopy
	broker         broker.Broker     // past the faults of the clients' networks
	database       *database         // nil if the plan has none
	routes         map[string]*route // of the pipes, by group
	destination    *servers          // the bridges' Iggy, or nil
	handedOver     bool              // the pipes' first held keys are
	start          time.Time
	recorder       *history.Recorder
	progress       *progress
	processes      []*clientProcess
	groups         map[string]bool
	writers        atomic.Int32
	injected       int // faults so far
	stopBackground func() error
}

// run carries the plan out. A report with counts is valid even with an error.
func (p plan) run(ctx context.Context, dir string) (report check.Report, err error) {
	limit := 10*time.Minute + time.Duration(p.faults)*(4*p.gap+5*time.Second)
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("the run has taken over %s", limit))
	defer cancel()
	defer func() { err = errors.Join(err, context.Cause(ctx)) }()

	name := strings.ReplaceAll(p.scheme, "+", "-") + "-" + p.name
	dir = filepath.Join(dir, name)
	t := &trial{
		plan: p, log: log.New(os.Stderr, p.scheme+" "+p.name+": ", log.Ltime|log.Lmicroseconds|log.Lmsgprefix),
		dir: dir, history: filepath.Join(dir, "history.jsonl"), groups: map[string]bool{},
		orders: newTopicCopy(name+"-orders", p.firstPartitions()), copies: newTopicCopy(name+"-copies", p.maxPartitions()),
	}
	if p.hasWaits() {
		t.orders.timestamps, t.copies.timestamps = map[history.ID]int64{}, map[history.ID]int64{}
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return report, err
	}
	if t.recorder, err = history.NewRecorder(t.history, "chaos"); err != nil {
		return report, err
	}
	defer t.recorder.Close()
	file, err := os.Open(t.history)
	if err != nil {
		return report, err
	}
	defer file.Close()
	t.progress = newProgress(file)
	if err := t.connect(ctx); err != nil {
		return report, err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(ctx, 10*time.Second) // after a failed fault the servers may be gone for good
		defer cancel()
		t.broker.Close(ctx)
	}()
	if p.pipes != nil {
		defer t.closeRoutes(ctx)
		if err := t.openRoutes(ctx); err != nil {
			return report, err
		}
	}
	if p.inbox != nil {
		if t.database, err = t.startDatabase(ctx); err != nil {
			return report, err
		}
		var operator sync.WaitGroup
		operating, stop := context.WithCancel(ctx)
		operator.Go(func() { t.operate(operating) })
		defer func() {
			stop()
			operator.Wait()
			failed := err != nil || p.want == "" && len(report.Found) > 0
			if failed {
				t.log.Print("the database's files are in ", t.database.server.Dir())
			}
			t.database.close(failed)
		}()
	}
	defer func() {
		for _, c := range t.processes {
			c.kill()
		}
	}()

	if err := t.startClients(ctx); err != nil {
		return report, err
	}
	err = t.runFaults(ctx)
	if err != nil && !errors.Is(err, errStalled) {
		return report, err
	}
	run, unsettled := t.finish(ctx, err)
	if run == nil {
		return report, unsettled
	}
	events := history.NewReader(io.NewSectionReader(file, 0, math.MaxInt64))
	run.Events = events.Events()
	return check.Check(*run), errors.Join(unsettled, events.Err())
}

// connect gives the run a broker that remembers nothing, and creates the topics that are missing.
func (t *trial) connect(ctx context.Context) error {
	fresh, err := client.Retry(ctx, func(ctx context.Context) (broker.Broker, error) {
		b, err := broker.Open(ctx, t.url)
		if err != nil {
			return nil, err
		}
		for _, topic := range []*topicCopy{t.orders, t.copies} {
			if err := topic.tryCreate(ctx, b); err != nil {
				return nil, errors.Join(err, b.Close(ctx))
			}
		}
		return b, nil
	})
	if err != nil {
		return err
	}
	if t.broker != nil {
		t.broker.Close(ctx)
	}
	t.broker = fresh
	return nil
}

func (t *trial) startClients(ctx context.Context) error {
	t.start = time.Now()
	for i, clientSlot := range t.clients {
		c := &clientProcess{target: newTarget(fmt.Sprint(clientSlot.role, "-", i)), clientSlot: clientSlot, trial: t}
		t.processes = append(t.processes, c)
		if clientSlot.group != "" {
			t.groups[clientSlot.group] = true
		}
		if err := c.startAfter(ctx, 0); err != nil {
			return err
		}
	}
	return nil
}

// clientProcess returns the first client with the role, or nil.
func (t *trial) clientProcess(role client.Role) *clientProcess {
	if i := slices.IndexFunc(t.processes, func(c *clientProcess) bool { return c.role == role }); i >= 0 {
		return t.processes[i]
	}
	return nil
}

func (t *trial) spec(c *clientProcess) client.Spec {
	s := client.Spec{
		Role: c.role, Group: c.group, Gaps: t.gaps, Name: c.name, Writer: int(t.writers.Add(1)), Rate: t.rate(c.role), Batch: t.batch,
		URL: t.url + t.settings, History: t.history, Orders: t.orders.topic, Copies: t.copies.topic, Partitions: t.maxPartitions(),
	}
	if t.consumerURL != "" && (t.protocol == consumerProtocol || t.protocol == mixedProtocols && s.Writer%2 == 0) {
		s.URL = t.consumerURL + t.settings
	}
	if t.inbox != nil {
		s.Database, s.Start, s.HideIDs, s.Unfenced = t.database.server.URL(), t.start, t.inbox.hideIDs, t.inbox.unfenced
		if t.inbox.rivals {
			s.Partition = new(int32)
			if c != t.clientProcess(client.Inbox) { // on Iggy, commits from outside a group get in each other's way
				s.CommitInterval = time.Hour
			}
		}
	}
	if r := t.routes[c.group]; r != nil {
		s.To, s.Copies, s.DeadLetters, s.AtLeastOnce = r.url, r.outputs.topic, r.letters.topic, r.url == "" && c.group == history.Bridges
		s.Stuck = !t.handedOver
	}
	switch c.role {
	case client.Hub:
		s.Waits = t.progress.waits()
	case client.Copier: // a transaction for each small batch wouldn't keep up
		s.Batch = largeBatch
	default:
	}
	return s
}

// runFaults injects the faults, and returns when all are over and enough is stored.
func (t *trial) runFaults(ctx context.Context) error {
	t.startBackground(ctx)
	err := t.warmUp(ctx)
	if err == nil && t.faults == 0 {
		err = t.awaitDone(ctx, t.done()+t.messages)
	} else if err == nil {
		err = t.inject(ctx)
	}
	if err == nil && t.pipes != nil {
		err = t.waitUntilCaughtUp(ctx, t.tooFewReplacements)
	}
	return errors.Join(err, t.stopBackground())
}

// warmUp restarts the hub while all is well, as the faults may do it only when nothing can be stored.
func (t *trial) warmUp(ctx context.Context) error {
	if t.hasWaits() {
		return t.warmUpWaits(ctx)
	}
	if t.inbox != nil {
		return t.warmUpInbox(ctx)
	}
	if t.pipes != nil {
		return t.warmUpPipes(ctx)
	}
	hub := t.clientProcess(client.Hub)
	if hub == nil {
		return nil
	}
	for len(t.progress.waits()) == 0 {
		if err := wait.Sleep(ctx, tick); err != nil {
			return fmt.Errorf("the hub hasn't begun: %w", err)
		}
	}
	hub.kill()
	return hub.startAfter(ctx, replyDelay+5*tick)
}
