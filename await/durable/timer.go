package durable

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/internal/sqlstore"
	"github.com/waybill-go/waybill/internal/wait"
)

// deadlineTopic is the topic of the timer's stream, and of a parked deadline. Kafka allows no such name.
const deadlineTopic = "(deadlines)"

// A deadline is the value of the message that stands for one.
type deadline struct {
	Version  int       `json:"version"`
	Kind     string    `json:"kind"`
	Deadline time.Time `json:"deadline"`
	Token    int64     `json:"token,string"`
	Revision int64     `json:"revision"`
	// Discarded says that an operator has discarded an earlier message for it.
	Discarded bool `json:"discarded,omitzero"`

	retried bool // it is parked
}

func parseDeadline(value []byte) (*deadline, error) {
	d := new(deadline)
	if err := json.Unmarshal(value, d); err != nil || d.Version != 1 {
		return nil, consumer.Permanent(fmt.Errorf("%.200q is no deadline of version 1", value))
	}
	return d, nil
}

// A timer is the stream of the deadlines and answers that lie behind all watermarks. The inbox treats it as
// a partition, whose offsets only count the messages. That position's row fences a leader that was replaced.
type timer struct {
	*runner
	running context.Context // ends when Run begins to drain
	woken   chan struct{}

	// For the inbox's goroutine only.
	next, finished int64 // offsets
	wasFull        bool  // the last page
	skip           int   // rows at the front of the next page's queries
	// metLock says that a step has found its wait in the hands of another transaction.
	metLock atomic.Bool

	mu     sync.Mutex
	mark   mark
	bounds map[broker.Partition]broker.Bounds // at the mark
	leads  bool
	health broker.Health
}

func newTimer(r *runner) *timer { return &timer{runner: r, woken: make(chan struct{}, 1)} }

// wake has the timer look for what is due, given the partitions that there were at a mark.
func (t *timer) wake(at mark, bounds map[broker.Partition]broker.Bounds, leads bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.mark, t.bounds, t.leads = at, bounds, leads
	wait.Signal(t.woken)
}

// goOn has the leader read another page at once.
func (t *timer) goOn() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.leads {
		wait.Signal(t.woken)
	}
}

func (t *timer) Partition() broker.Partition { return broker.Partition{Topic: deadlineTopic} }
func (t *timer) Position() broker.Position   { return broker.Position{Offset: t.next} }
func (t *timer) CheckNew() error             { return nil }
func (t *timer) Finish(next int64)           { t.finished = next }
func (t *timer) Stopping() <-chan struct{}   { return t.running.Done() }

func (t *timer) Seek(_ context.Context, to broker.Position) error {
	t.next, t.finished = to.Offset, to.Offset
	return nil
}

// Read returns nothing until the last page is finished, since the tables still have those rows.
func (t *timer) Read(ctx context.Context, limit time.Duration) ([]broker.Message, error) {
	if t.finished < t.next {
		return nil, nil
	}
	timeout := time.After(limit)
	for failures := 0; ; {
		select {
		case <-t.woken:
		case <-timeout:
			return nil, nil
		case <-t.running.Done():
			return nil, nil
		}
		if t.skip > 0 && !t.wasFull { // the locked waits would be tried again without a break
			_ = wait.Sleep(t.running, 4*tick)
		}
		var page []broker.Message
		began := time.Now()
		err := t.read(ctx, func(tx sqlstore.Tx) (err error) {
			page, err = t.readPage(tx)
			return err
		})
		for i := 0; i < len(page) && err == nil; i++ {
			err = t.Resolve(t.running, &page[i])
		}
		const why = "can't read the deadlines"
		t.noteResult(why, err)
		switch {
		case err != nil:
			_ = t.pauseAfter(t.running, why, err, failures)
			failures++
		case len(page) == 0: // with many parked keys, finding nothing takes long
			_ = wait.Sleep(t.running, min(2*time.Since(began), 4*tick))
		default:
			for i := range page {
				page[i].Offset, t.next = t.next, t.next+1
			}
			return page, nil
		}
	}
}

func (t *timer) Count(handled, retried, setAside int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.health.Handled += int64(handled)
	t.health.Retried += int64(retried)
	t.health.SetAside += int64(setAside)
}

func (t *timer) SetStuck(m *broker.Message, since time.Time, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch stuck := t.health.Stuck; {
	case m == nil:
		t.health.Stuck = nil
	case len(stuck) > 0 && stuck[0].Offset == m.Offset:
		stuck[0].Attempts, stuck[0].Err = stuck[0].Attempts+1, err
	default:
		t.health.Stuck = []broker.Stuck{{Partition: t.Partition(), Offset: m.Offset, Key: m.Key, Since: since, Attempts: 1, Err: err}}
	}
}

// describe adds the timer's part to h.
func (t *timer) describe(h *broker.Health) {
	t.mu.Lock()
	defer t.mu.Unlock()
	h.Handled += t.health.Handled
	h.Retried += t.health.Retried
	h.SetAside += t.health.SetAside
	h.Stuck, h.StuckCount = append(h.Stuck, t.health.Stuck...), h.StuckCount+len(t.health.Stuck)
}
