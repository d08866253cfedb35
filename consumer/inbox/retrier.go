package inbox

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/waybill-go/waybill/internal/inboxext"
	"github.com/waybill-go/waybill/internal/sqlstore"
	"github.com/waybill-go/waybill/internal/wait"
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
	// sources has the topics that this Run has read, by scope. The group may have another handler for others.
	sources map[int64]inboxext.Stream
}

func newRetrier(r *runner, stopping <-chan struct{}) *retrier {
	findDue := `SELECT lane, head, attempts, due FROM ` + r.tables.parked + ` WHERE source = ? AND slow = ? AND due <= ? ORDER BY due`
	postpone := `UPDATE ` + r.tables.parked + ` SET reason = ?, attempts = ?, due = ?, slow = ?`
	return &retrier{
		runner: r, stopping: stopping, wakeup: make(chan struct{}, 1), sources: map[int64]inboxext.Stream{},
		findDue:  [2]sqlstore.Statement{r.store.Statement(findDue + ` LIMIT 16`), r.store.Statement(findDue + ` DESC LIMIT 16`)},
		setDue:   r.store.Statement(`UPDATE ` + r.tables.parked + ` SET due = ? WHERE lane = ? AND due = ?`),
		postpone: r.store.Statement(postpone + ` WHERE lane = ? AND due = ?`),
		parkAnew: r.store.Statement(postpone + `, since = ? WHERE lane = ? AND due = ?`),
	}
}

// watch adds a topic. Its retries are counted in the stream's consumer.
func (r *retrier) watch(from source, stream inboxext.Stream) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sources[from.scope()] = stream
	r.wake()
}

func (r *retrier) wake() { wait.Signal(r.wakeup) }

// run retries until shutdown. Messages that failed slowly have a worker of their own, or a
// few that hang would keep all the others waiting.
func (r *retrier) run(ctx context.Context) error {
	loops, ctx := errgroup.WithContext(ctx)
	loops.Go(func() error { return r.loop(ctx, false, max(r.cfg.Concurrency/4, 1), r.wakeup) })
	loops.Go(func() error { return r.loop(ctx, true, 1, nil) })
	return loops.Wait()
}

// loop retries the slow keys or the others. When more are due than it can try, it takes turns between
// the two ends, so that neither an old failure nor a new one waits for all the others.
func (r *retrier) loop(ctx context.Context, slow bool, concurrency int, wakeup <-chan struct{}) error {
	workers, ctx := errgroup.WithContext(ctx)
	workers.SetLimit(concurrency)
	for round := 0; ctx.Err() == nil && !isClosed(r.stopping); round++ {
		keys, err := r.dueKeys(ctx, r.findDue[round%2], slow)
		for _, key := range keys {
			workers.Go(func() error { return r.retryKey(ctx, key) })
		}
		r.pauseAfter(ctx, err)
		// A worker needs a moment to take its lease, and until then its key is still listed.
		pause := time.Millisecond
		if len(keys) == 0 {
			pause = min(max(r.cfg.Backoff/2, 10*time.Millisecond), time.Second)
		}
		select {
		case <-time.After(pause):
		case <-wakeup:
		case <-r.stopping:
		}
	}
	return workers.Wait()
}

func (r *retrier) dueKeys(ctx context.Context, query sqlstore.Statement, slow bool) (keys []*dueKey, err error) {
	r.mu.Lock()
	sources := maps.Clone(r.sources)
	r.mu.Unlock()
	for scope, stream := range sources {
		k := dueKey{Inbox: r.Inbox, stream: stream}
		err = errors.Join(err, r.query(ctx, func(tx sqlstore.Tx) error {
			return tx.ForEachRow([]any{&k.lane, &k.head, &k.attempts, &k.due}, func() { keys = append(keys, new(k)) }, query, scope, slow, time.Now().UnixMilli())
		}))
	}
	return keys, err
}

// pauseAfter logs an error of the database or the registry, and keeps its caller from spinning on it.
func (r *retrier) pauseAfter(ctx context.Context, err error) {
	if err != nil && !errors.Is(err, errStale) && !errors.Is(err, errTxEnded) && ctx.Err() == nil && !isClosed(r.stopping) {
		r.cfg.Logger.Warn("can't retry parked messages", "error", r.wrapError("retry", err))
		sleep(r.stopping, time.Second)
	}
}
