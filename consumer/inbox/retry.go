package inbox

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/internal/sqlstore"
)

// A retrier has parked messages handled when they are due, and then those that they held.
// It has its own goroutines, so that a slow retry holds up no partition. The replicas
// share the work by taking a lease on each key.
type retrier struct {
	*runner
	stopping <-chan struct{}
	wakeup   chan struct{}

	findDue                    [2]sqlstore.Statement // the longest due first, and the latest due first
	setDue, postpone, parkAnew sqlstore.Statement

	mu sync.Mutex
	// sources has the topics that this Run has read. The group may have another handler for others.
	sources map[source]*consumer.Stream
}

func newRetrier(r *runner, stopping <-chan struct{}) *retrier {
	findDue := `SELECT lane, head, attempts, due FROM ` + r.tables.parked + ` WHERE source = ? AND due <= ? ORDER BY due`
	postpone := `UPDATE ` + r.tables.parked + ` SET reason = ?, attempts = ?, due = ?`
	return &retrier{
		runner: r, stopping: stopping, wakeup: make(chan struct{}, 1), sources: map[source]*consumer.Stream{},
		findDue:  [2]sqlstore.Statement{r.store.Statement(findDue + ` LIMIT 16`), r.store.Statement(findDue + ` DESC LIMIT 16`)},
		setDue:   r.store.Statement(`UPDATE ` + r.tables.parked + ` SET due = ? WHERE lane = ? AND due = ?`),
		postpone: r.store.Statement(postpone + ` WHERE lane = ? AND due = ?`),
		parkAnew: r.store.Statement(postpone + `, since = ? WHERE lane = ? AND due = ?`),
	}
}

// watch adds a topic. Its retries are counted in the stream's consumer.
func (r *retrier) watch(from source, stream *consumer.Stream) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sources[from] = stream
	r.wake()
}

func (r *retrier) wake() {
	select {
	case r.wakeup <- struct{}{}:
	default:
	}
}

// run retries until shutdown. When more keys are due than it can try, it takes turns between the
// two ends, so that neither an old failure nor a new one waits for all the others.
func (r *retrier) run(ctx context.Context) error {
	workers, ctx := errgroup.WithContext(ctx)
	workers.SetLimit(max(r.cfg.Concurrency/4, 1))
	for round, setbacks := 0, 0; ctx.Err() == nil && !isClosed(r.stopping); round++ {
		keys, err := r.dueKeys(ctx, r.findDue[round%2])
		for _, key := range keys {
			workers.Go(func() error { return r.retryKey(ctx, key) })
		}
		if err != nil && ctx.Err() == nil {
			r.cfg.Logger.Warn("can't retry parked messages", "error", r.wrapError("list", err))
			setbacks++
			sleep(r.stopping, setbackPause(setbacks))
			continue
		}
		setbacks = 0
		// A worker needs a moment to take its lease, and until then its key is still listed.
		pause := time.Millisecond
		if len(keys) == 0 {
			pause = min(max(r.cfg.Backoff/2, 10*time.Millisecond), time.Second)
		}
		select {
		case <-time.After(pause):
		case <-r.wakeup:
		case <-r.stopping:
		}
	}
	return workers.Wait()
}

// A dueKey is a blocked key whose first message is due. As a job, it removes the messages that are handled.
type dueKey struct {
	*Inbox
	from            source
	stream          *consumer.Stream
	lane, head, due int64
	attempts        int

	page      []storedMessage
	unblocked bool
}

func (r *retrier) dueKeys(ctx context.Context, query sqlstore.Statement) (keys []*dueKey, err error) {
	r.mu.Lock()
	sources := maps.Clone(r.sources)
	r.mu.Unlock()
	for from, stream := range sources {
		k := dueKey{Inbox: r.Inbox, from: from, stream: stream}
		err = errors.Join(err, r.query(ctx, func(tx sqlstore.Tx) error {
			return tx.ForEachRow([]any{&k.lane, &k.head, &k.attempts, &k.due}, func() { keys = append(keys, new(k)) }, query, from.id, time.Now().UnixMilli())
		}))
	}
	return keys, err
}

func (k *dueKey) prepare(sqlstore.Tx) (messages []*broker.Message, _ error) {
	for i := 0; i < len(k.page) && k.page[i].damage == nil; i++ {
		messages = append(messages, &k.page[i].Message)
	}
	if len(messages) == 0 {
		return nil, &failure{err: consumer.Permanent(k.page[0].damage), to: 1}
	}
	return messages, nil
}

func (k *dueKey) record(tx sqlstore.Shared, claimed *revision, handled int) (err error) {
	if err := tx.TakeBack(); err != nil {
		return err
	}
	var following []int64
	for _, m := range k.page[1:handled] {
		following = append(following, m.row)
	}
	k.unblocked, err = k.keys.remove(tx.Tx, k.lane, *claimed, following)
	return err
}

const (
	// turnTime is how long a worker goes on with one key's messages, while other keys may be due.
	turnTime = time.Second
	// busyPause follows a failed retry while the partitions are busy, so that many parked keys don't slow them.
	busyPause = 25 * time.Millisecond
)

// retryKey takes a key's lease, handles its messages for a while, and says when it is due again.
// The lease is the key's due time, set far enough ahead. It only saves work: claims keep the order.
func (r *retrier) retryKey(ctx context.Context, k *dueKey) error {
	if isClosed(r.stopping) {
		return nil
	}
	began := time.Now()
	lease := began.Add(turnTime + r.maxIdle()).UnixMilli()
	if err := r.update(ctx, r.setDue, lease, k.lane, k.due); err != nil {
		r.pauseAfter(ctx, err)
		return nil
	}
	err := r.drain(ctx, k, began.Add(turnTime))
	f, convicted := errors.AsType[*failure](err)
	switch {
	case k.unblocked && err == nil:
	case convicted && !isClosed(r.stopping):
		r.pauseAfter(ctx, r.parkAgain(ctx, k, f, lease))
		if time.Since(time.UnixMilli(r.lastCommit.Load())) < 4*busyPause {
			sleep(r.stopping, busyPause)
		}
	default:
		r.pauseAfter(ctx, err)
		r.pauseAfter(ctx, r.update(ctx, r.setDue, time.Now().UnixMilli(), k.lane, lease))
		r.wake()
	}
	if errors.Is(err, errTxEnded) {
		return err
	}
	return nil
}

// drain handles a key's messages until none is left or its turn ends. The error is a *failure
// if the first of k.page is to blame.
func (r *retrier) drain(ctx context.Context, k *dueKey, turnEnds time.Time) error {
	sizer, suspect := newSizer(r.cfg.MaxBatch), suspect{}
	for !k.unblocked && !isClosed(r.stopping) && (suspect.id != 0 || time.Now().Before(turnEnds)) {
		err := r.query(ctx, func(tx sqlstore.Tx) (err error) {
			k.page, err = r.keys.read(tx, k.from.topic, k.lane, 0, sizer.next())
			return err
		})
		if err != nil || len(k.page) == 0 {
			return err
		}
		handled, err := r.transact(ctx, &k.page[0].revision, k)
		f, handlerRan := errors.AsType[*failure](err)
		switch {
		case err == nil:
			suspect.id = 0
			sizer.succeeded(handled)
			r.outage.succeeded(handled)
			k.stream.Count(handled, 0, 0)
		case !handlerRan:
			return err
		case f.to == 1 && suspect.convict(k.page[0].row, f, 1):
			k.stream.Count(0, 1, 0)
			return f
		default:
			k.unblocked = false // record may have run before a commit that failed
			sizer.failed(f.from, f.to, errors.Is(f, sqlstore.ErrConflict))
		}
	}
	return nil
}

// parkAgain stores the failure of a key's first message, unless an operator has just changed it.
func (r *retrier) parkAgain(ctx context.Context, k *dueKey, f *failure, lease int64) error {
	first := k.page[0]
	if first.row == k.head && k.attempts > 0 {
		v := r.cfg.verdictOn(f, k.attempts+1)
		return r.update(ctx, r.postpone, v.reason, v.attempts, v.due, k.lane, lease)
	}
	v := r.cfg.verdictOn(f, 1)
	if err := r.update(ctx, r.parkAnew, v.reason, v.attempts, v.due, time.Now().UnixMilli(), k.lane, lease); err != nil {
		return err
	}
	k.stream.Count(0, 0, 1)
	row, err := r.Row(ctx, first.row)
	if err == nil {
		r.reportParked(row)
	}
	return err
}

// update changes a key's row, or returns errStale.
func (r *retrier) update(ctx context.Context, statement sqlstore.Statement, args ...any) error {
	ctx, cancel := context.WithTimeout(ctx, r.maxIdle())
	defer cancel()
	return r.store.Share(ctx, r.maxIdle(), func(tx sqlstore.Shared) error { return changeOne(tx.Tx, statement, args...) })
}

// pauseAfter logs an error of the database, and keeps the worker from spinning on it.
func (r *retrier) pauseAfter(ctx context.Context, err error) {
	if err != nil && !errors.Is(err, errStale) && !errors.Is(err, errTxEnded) && ctx.Err() == nil && !isClosed(r.stopping) {
		r.cfg.Logger.Warn("can't retry a parked message", "error", r.wrapError("retry", err))
		sleep(r.stopping, time.Second)
	}
}
