package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/test/chaos/check"
	"github.com/waybill-go/waybill/test/chaos/client"
	"github.com/waybill-go/waybill/test/chaos/history"
	"github.com/waybill-go/waybill/test/iggyserver"
)

const (
	// messagesPerSplit turns -messages into a number of orders, as each has several outputs.
	messagesPerSplit = 4
	minReplacements  = 20
	// shortPipeFaults has room for each kind of a short run.
	shortPipeFaults = 6
)

// A pipeSetup is what the pipe plan has beyond the others.
type pipeSetup struct {
	toIggy bool // the bridges send there, and otherwise at least once to the broker that they read
}

var (
	// freezeReplica outlasts the session and a transaction, so the old owner wakes after a new one has gone on.
	freezeReplica = &fault{name: "freeze replica", onClient: func(ctx context.Context, c *clientProcess, length time.Duration) error {
		return pause(ctx, c.process, client.TxTimeout+time.Second+length/2)
	}}
	killDestination = &fault{name: "kill Iggy", onNode: killBroker.onNode, destination: true}
)

// pipePlan splits each order in three, with modules that are replaced all the time.
func pipePlan(b *backend, s size) plan {
	p := plan{
		size: s, backend: b, name: "pipe", pipes: &pipeSetup{},
		kinds: append(slices.Clone(processFaults), freezeReplica),
		clients: []clientSlot{
			{role: client.Async}, {role: client.Plain},
			{client.Pipe, history.Pipes}, {client.Pipe, history.Pipes}, {client.WatchingPipe, history.Pipes},
		},
	}
	if b.transactions {
		p.clients[1].role = client.Transactional // so that the orders' offsets have holes
		p.clients = append(p.clients, clientSlot{client.Pipe, history.Bridges}, clientSlot{client.Pipe, history.Bridges})
		_, absent := exec.LookPath(iggyserver.Program)
		p.pipes.toIggy = absent == nil
	}
	if p.faults < 2*len(p.kinds) {
		p.faults, p.kinds = shortPipeFaults, []*fault{killBroker, killClient, rebalance, loseReplies}
		if b.transactions { // on Iggy a partition may then take 30 s to move
			p.kinds = append(p.kinds, freezeReplica)
		}
	}
	if p.pipes.toIggy {
		p.kinds = append(p.kinds, killDestination)
	}
	for i, f := range p.kinds { // the safe plan strikes the senders
		p.kinds[i] = new(*f)
		p.kinds[i].membersOnly = true
	}
	p.messages = max(p.messages/messagesPerSplit, 1)
	p.minimum = check.Counts{check.Faults: p.faults}
	for _, c := range p.clients {
		if c.group == "" {
			continue
		}
		for count, least := range (check.Counts{check.Split: p.messages * 9 / 10, check.SetAside: 1, check.Replacements: minReplacements, check.HandedOver: 1}) {
			p.minimum[count.Of(c.group)] = least
		}
		if !p.isExactlyOnce(c.group) { // which shows that the same faults would double the others' outputs
			p.minimum[check.SentAgain.Of(c.group)] = 1
		}
	}
	return p
}

func (p plan) isExactlyOnce(group string) bool { return p.transactions && group == history.Pipes }

// A route is where one group of pipes writes.
type route struct {
	url              string        // of the outputs, or "" for the trial's own broker
	broker           broker.Broker // the same, past the faults of the clients' networks
	outputs, letters *topicCopy
	piped            check.Piped
}

// openRoutes creates the pipes' topics, and starts an Iggy if the bridges need one. closeRoutes undoes it, also after an error.
func (t *trial) openRoutes(ctx context.Context) (err error) {
	t.routes = map[string]*route{}
	for _, c := range t.clients {
		if c.group == "" || t.routes[c.group] != nil {
			continue
		}
		name := client.GroupID(t.orders.topic, c.group)
		r := &route{
			broker: t.broker, outputs: newTopicCopy(name+"-outputs", partitions), letters: newTopicCopy(name+"-letters", 1),
			piped: check.Piped{ExactlyOnce: t.isExactlyOnce(c.group), Outputs: map[int32][]history.Output{}},
		}
		r.outputs.observe = func(e history.Entry, m *broker.Message) {
			r.piped.Outputs[e.Partition] = append(r.piped.Outputs[e.Partition], history.OutputOf(e, m))
		}
		t.routes[c.group] = r
		if c.group == history.Bridges {
			if err := t.openBridge(ctx, r); err != nil {
				return err
			}
		}
		if err := errors.Join(r.outputs.create(ctx, r.broker), r.letters.create(ctx, t.broker)); err != nil {
			return err
		}
	}
	return nil
}

func (t *trial) openBridge(ctx context.Context, r *route) (err error) {
	if !t.pipes.toIggy {
		t.log.Printf("*** SKIPPED: NO PIPE FROM KAFKA TO IGGY: there is no %s on PATH, so the bridges send to Kafka ***", iggyserver.Program)
		return nil
	}
	if t.destination, err = startIggy(ctx, filepath.Join(t.dir, "iggy"), false); err != nil {
		return err
	}
	url := t.destination.backends[0].url
	t.destination.beforeBackend(t.destination.backends[0].scheme)
	iggy, err := broker.Open(ctx, url)
	if err == nil {
		r.url, r.broker = url, iggy
	}
	return err
}

func (t *trial) closeRoutes(ctx context.Context) {
	for _, r := range t.routes {
		if r.url != "" {
			r.broker.Close(ctx)
		}
	}
	if t.destination != nil {
		t.destination.kill()
	}
}

// warmUpPipes kills a replica of each group while it holds a key, which the faults might do too
// seldom. Until then the same keys keep failing, so that this works on a slow machine too.
func (t *trial) warmUpPipes(ctx context.Context) error {
	err := t.waitUntilCaughtUp(ctx, func(context.Context) error {
		for group := range t.routes {
			if t.progress.holder(group) == "" {
				return fmt.Errorf("no replica of the %s holds a key", group)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	for group := range t.routes {
		name := t.progress.holder(group)
		t.log.Printf("%s holds a key, and is killed", name)
		t.processes[slices.IndexFunc(t.processes, func(c *clientProcess) bool { return c.name == name })].kill()
	}
	t.handedOver = true
	for _, c := range t.processes {
		if c.process == nil {
			err = errors.Join(err, c.startAfter(ctx, 0))
		} else {
			err = errors.Join(err, c.sendCommands(ctx, 0, client.Heal))
		}
	}
	return err
}

// tooFewReplacements keeps the orders coming after a short run whose faults have stopped a group for most of it.
func (t *trial) tooFewReplacements(ctx context.Context) error {
	groups, err := t.readRoutes(ctx)
	for group, piped := range groups {
		if n := piped.Replaced(); n < minReplacements {
			return fmt.Errorf("the outputs of the %s show %d replacements", group, n)
		}
	}
	return err
}

// readRoutes reads what the pipes have written.
func (t *trial) readRoutes(ctx context.Context) (map[string]*check.Piped, error) {
	piped := map[string]*check.Piped{}
	for group, r := range t.routes {
		if err := errors.Join(r.outputs.readToEnd(ctx, r.broker), r.letters.readToEnd(ctx, t.broker)); err != nil {
			return nil, err
		}
		r.piped.DeadLetters, piped[group] = r.letters.everStored, &r.piped
	}
	return piped, nil
}
