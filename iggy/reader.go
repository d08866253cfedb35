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
	// leaveTimeout limits the time for leaving a group or logging out.
	leaveTimeout = 2 * time.Second
	// leaveGrace is the time that leaving still gets after the caller's context has ended, because a
	// lock that is left behind delays the next reader.
	leaveGrace = 250 * time.Millisecond
)

// leaveContext returns the context for leaving a group or logging out.
func leaveContext(ctx context.Context) (context.Context, func()) {
	ctx, stop := wait.Outlast(ctx, leaveGrace)
	ctx, cancel := context.WithTimeout(ctx, leaveTimeout)
	return ctx, func() { cancel(); stop() }
}

var errReaderClosed = fmt.Errorf("reader %w", broker.ErrClosed)

// A reader implements broker.Reader by polling its partitions by offset. Subscribe creates it.
//
// Its requests run as tasks, one at a time, and never on the caller's goroutine or context.
// Interrupting a request closes its connection, which would cost a member its place in the group.
type reader struct {
	broker   *Broker
	sub      broker.Subscription
	consumer transport.Consumer // zero without a group
	leases   lease.Table

	openCtx        context.Context // ends when Close begins
	beginClose     context.CancelFunc
	requestCtx     context.Context // ends when Close has left the group
	cancelRequests context.CancelFunc
	closeOnce      sync.Once
	spawnMu        sync.Mutex // keeps spawn from adding a goroutine while Close waits for them
	goroutines     sync.WaitGroup

	locks      sync.Map // topic name to *topicLock, in a Single group
	everLeased sync.Map // the set of partitions that have had a lease
	// deliverMu is held while Fetch hands out chunks, and while a gap is reported. Otherwise a gap
	// could be computed from a cursor.delivered that Fetch is about to move.
	deliverMu sync.Mutex

	// Only Fetch uses these two.
	pendingPoll <-chan pollResult
	lastPollErr error

	stateMu         wait.Mutex // held by the running task; guards the fields below
	cursors         map[broker.Partition]*cursor
	lowestReused    broker.Offsets    // the lowest offset that each partition has reused
	lockedTopicIDs  map[string]string // topic name to the ID that it had when its lock was last checked
	topics          []string
	topicsListed    time.Time
	backlog         broker.Offsets // the ends of the partitions that may have more
	boundsRefreshed time.Time
	lastPolled      broker.Partition // pollOrder begins after it
	member          membership
}

func newReader(b *Broker, sub broker.Subscription) (_ *reader, err error) {
	if err := discovery.Check(sub); err != nil {
		return nil, err
	}
	r := &reader{
		broker: b, sub: sub, stateMu: wait.NewMutex(),
		cursors: map[broker.Partition]*cursor{}, lowestReused: broker.Offsets{}, lockedTopicIDs: map[string]string{},
	}
	r.leases.Granted = sub.Granted
	if sub.Group != "" {
		if r.consumer, err = b.consumerFor(sub.Group); err != nil {
			return nil, fmt.Errorf("subscribe: %w", err)
		}
	}
	r.requestCtx, r.cancelRequests = context.WithCancel(context.Background())
	r.openCtx, r.beginClose = context.WithCancel(r.requestCtx)
	return r, nil
}

// start starts the background work and takes the first leases, so that a missing right fails in
// Subscribe.
func (r *reader) start(ctx context.Context) error {
	if r.inSingleGroup() {
		r.spawn(r.refreshLocksLoop)
	}
	err := r.runDetached(ctx, func(ctx context.Context, conn transport.Conn) error {
		_, err := r.refreshBounds(ctx, conn)
		return err
	})
	if err == nil && r.consumer.Group {
		r.spawn(r.heartbeatLoop)
	}
	return err
}

// A task is a series of requests. It has the reader's state to itself while it runs.
type task func(context.Context, transport.Conn) error

// run waits for the running task to end, and then runs work on the reader's connection.
func (r *reader) run(work task) error {
	return r.stateMu.Do(r.openCtx, func() error {
		if r.openCtx.Err() != nil {
			return errReaderClosed
		}
		if err := r.listTopics(r.requestCtx); err != nil {
			return err
		}
		if r.consumer.Group {
			return r.runAsMember(r.requestCtx, work)
		}
		return r.broker.pool.Do(r.requestCtx, func(conn transport.Conn) error { return work(r.requestCtx, conn) })
	})
}

// runDetached runs a task on its own goroutine, and waits for it until ctx ends. The task itself isn't
// cancelled by ctx.
func (r *reader) runDetached(ctx context.Context, work task) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	result := make(chan error, 1)
	r.spawn(func() { result <- r.run(work) })
	select {
	case err := <-result:
		if err == nil || r.openCtx.Err() == nil {
			return err
		}
	case <-ctx.Done():
		return ctx.Err()
	case <-r.openCtx.Done():
	}
	return errReaderClosed
}

// spawn runs f on a goroutine that Close waits for. It does nothing once Close has begun.
func (r *reader) spawn(f func()) {
	r.spawnMu.Lock()
	defer r.spawnMu.Unlock()
	if r.openCtx.Err() == nil {
		r.goroutines.Go(f)
	}
}

// Close implements broker.Reader.
func (r *reader) Close(ctx context.Context) error {
	r.closeOnce.Do(func() {
		r.spawnMu.Lock()
		r.beginClose()
		r.spawnMu.Unlock()
		r.leases.Close()
		if r.sub.Group != "" {
			ctx, stop := leaveContext(ctx)
			defer stop()
			// An error doesn't matter: closing the connection also leaves a group, and a lock times
			// out.
			_ = r.stateMu.Do(ctx, func() error { return cmp.Or(r.leaveGroups(ctx), r.releaseLocks(ctx)) })
		}
		r.cancelRequests()
		r.goroutines.Wait()
		r.disconnectMember()
		for _, lock := range r.locks.Range {
			lock.(*topicLock).setState(lockState{})
		}

		r.broker.mu.Lock()
		defer r.broker.mu.Unlock()
		delete(r.broker.readers, r)
	})
	return nil
}
