package iggy

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/iggy/internal/transport"
	"github.com/waybill-go/waybill/internal/discovery"
	"github.com/waybill-go/waybill/internal/lease"
	"github.com/waybill-go/waybill/internal/wait"
)

const (
	// minPatience is how long a Fetch with a shorter wait gives the server to answer.
	minPatience = 250 * time.Millisecond
	// leaveTimeout bounds a goodbye.
	leaveTimeout = 2 * time.Second
	// leaveGrace is what the goodbye gets of a context that has ended, as a lock that stays holds up the next reader.
	leaveGrace = 250 * time.Millisecond
)

// goodbye returns the context for leaving a group or logging out.
func goodbye(ctx context.Context) (context.Context, func()) {
	ctx, stop := wait.Outlast(ctx, leaveGrace)
	ctx, cancel := context.WithTimeout(ctx, leaveTimeout)
	return ctx, func() { cancel(); stop() }
}

var errReaderClosed = fmt.Errorf("reader %w", broker.ErrClosed)

// A reader polls its partitions by offset, in rounds. Its requests run aside
// from the caller: cutting one short would cost a member its connection, and so
// its place in the group.
type reader struct {
	broker *Broker
	sub    broker.Subscription
	who    transport.Consumer // only with a group
	leases lease.Table

	open    context.Context // ends when Close begins
	shut    context.CancelFunc
	life    context.Context // ends when the group has been left
	stop    context.CancelFunc
	closing sync.Once
	spawns  sync.Mutex // keeps a new goroutine from racing with Close
	running sync.WaitGroup

	locks   sync.Map // of topic names to a Single group's *lock
	granted sync.Map // of the partitions that have had a lease
	// handoff keeps a lease's end and its gap from passing a Fetch that is returning chunks.
	handoff sync.Mutex

	// Fetch's own.
	pending <-chan harvest
	outage  error

	turn     wait.Mutex // guards the rest
	cursors  map[broker.Partition]*cursor
	rewound  broker.Offsets    // the lowest offset that a log has had replaced
	claimed  map[string]string // the IDs of the topics that the locks are on
	topics   []string
	listed   time.Time
	backlog  broker.Offsets // the ends of the partitions that may have more
	surveyed time.Time
	polled   broker.Partition // the last, so that each has its turn
	member   membership
}

func newReader(b *Broker, sub broker.Subscription) (_ *reader, err error) {
	if err := discovery.Check(sub); err != nil {
		return nil, err
	}
	r := &reader{
		broker: b, sub: sub, turn: wait.NewMutex(),
		cursors: map[broker.Partition]*cursor{}, rewound: broker.Offsets{}, claimed: map[string]string{},
	}
	r.leases.Granted = sub.Granted
	if sub.Group != "" {
		if r.who, err = b.consumer(sub.Group); err != nil {
			return nil, fmt.Errorf("subscribe: %w", err)
		}
	}
	r.life, r.stop = context.WithCancel(context.Background())
	r.open, r.shut = context.WithCancel(r.life)
	return r, nil
}

// begin takes up the partitions that exist, so that a missing right fails in Subscribe.
func (r *reader) begin(ctx context.Context) error {
	if r.single() {
		r.spawn(r.keepLocks)
	}
	err := r.aside(ctx, func(ctx context.Context, conn transport.Conn) error {
		_, err := r.survey(ctx, conn)
		return err
	})
	if err == nil && r.who.Group {
		r.spawn(r.keepPlace)
	}
	return err
}

// A step is work with the server. It has the reader's state to itself.
type step func(context.Context, transport.Conn) error

// take runs a step in its turn.
func (r *reader) take(work step) error {
	return r.turn.Do(r.open, func() error {
		if r.open.Err() != nil {
			return errReaderClosed
		}
		if err := r.listTopics(r.life); err != nil {
			return err
		}
		if r.who.Group {
			return r.asMember(r.life, work)
		}
		return r.broker.pool.Do(r.life, func(conn transport.Conn) error { return work(r.life, conn) })
	})
}

// aside runs a step, and waits for it while ctx lasts.
func (r *reader) aside(ctx context.Context, work step) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	result := make(chan error, 1)
	r.spawn(func() { result <- r.take(work) })
	select {
	case err := <-result:
		if err == nil || r.open.Err() == nil {
			return err
		}
	case <-ctx.Done():
		return ctx.Err()
	case <-r.open.Done():
	}
	return errReaderClosed
}

func (r *reader) spawn(f func()) {
	r.spawns.Lock()
	defer r.spawns.Unlock()
	if r.open.Err() == nil {
		r.running.Go(f)
	}
}

// A harvest is the result of one round.
type harvest struct {
	pieces []piece
	more   bool
	err    error
}

func (r *reader) startRound() {
	pending := make(chan harvest, 1)
	r.pending = pending
	r.spawn(func() {
		var h harvest
		h.err = r.take(func(ctx context.Context, conn transport.Conn) (err error) {
			h.pieces, err = r.pollPartitions(ctx, conn)
			h.more = len(r.backlog) > 0
			return err
		})
		pending <- h
	})
}

// Fetch implements broker.Reader. A round that it doesn't wait out is the next call's.
func (r *reader) Fetch(ctx context.Context, patience time.Duration) (broker.Fetched, error) {
	if r.pending == nil {
		r.startRound()
	}
	var h harvest
	select {
	case h = <-r.pending:
		if r.pending, r.outage = nil, nil; h.err != nil {
			h.err = fmt.Errorf("read: %w", h.err)
			r.outage = h.err
		}
	case <-time.After(max(patience, minPatience)):
		h.err = r.outage
	case <-ctx.Done():
		h.err = ctx.Err()
	case <-r.open.Done():
	}
	fetched, gap := r.deliver(h.pieces)
	if r.open.Err() != nil {
		return fetched, errReaderClosed
	}
	if h.more {
		r.startRound() // read on while the caller works
	}
	return fetched, cmp.Or(gap, h.err) // a failure that lasts comes again, and a gap doesn't
}

// deliver returns the news, and the chunks whose leases last. The next lease reads the others again.
func (r *reader) deliver(pieces []piece) (broker.Fetched, error) {
	r.handoff.Lock()
	defer r.handoff.Unlock()
	fetched, gap := r.leases.News()
	for _, piece := range pieces {
		if !piece.Lease.Revoked() {
			fetched.Chunks, piece.cursor.delivered = append(fetched.Chunks, piece.Chunk), piece.Next
		}
	}
	return fetched, gap
}

// Close implements broker.Reader.
func (r *reader) Close(ctx context.Context) error {
	r.closing.Do(func() {
		r.spawns.Lock()
		r.shut()
		r.spawns.Unlock()
		r.leases.Close()
		if r.sub.Group != "" {
			ctx, stop := goodbye(ctx)
			defer stop()
			// Hanging up leaves too, and a lock ends with its session.
			_ = r.turn.Do(ctx, func() error { return cmp.Or(r.leave(ctx), r.releaseLocks(ctx)) })
		}
		r.stop()
		r.running.Wait()
		r.hangUp()
		for _, k := range r.locks.Range {
			k.(*lock).set(lockState{})
		}

		r.broker.mu.Lock()
		defer r.broker.mu.Unlock()
		delete(r.broker.readers, r)
	})
	return nil
}
