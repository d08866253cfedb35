package kafkago_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

func send(t *testing.T, b broker.Broker, m *broker.Message) error {
	result := make(chan error, 1)
	b.Produce(m, broker.Route{Partition: new(m.Partition)}, func(err error) { result <- err })
	return expect.Receive(t, result)
}

// A watcher collects what a Reader returns.
type watcher struct {
	broker.Reader
	t      *testing.T
	ctx    context.Context
	next   map[*broker.Lease]int64
	values []string
}

func watch(t *testing.T, b broker.Broker, sub broker.Subscription) *watcher {
	ctx := expect.Context(t)
	return &watcher{Reader: testbed.Closing(t, expect.Must(b.Subscribe(ctx, sub))(t)), t: t, ctx: ctx, next: map[*broker.Lease]int64{}}
}

func (w *watcher) fetch() error {
	fetched, err := w.Fetch(w.ctx, 20*time.Millisecond)
	for _, l := range fetched.Granted {
		w.next[l] = l.Start
	}
	for _, chunk := range fetched.Chunks {
		w.next[chunk.Lease], w.values = chunk.Next, append(w.values, testbed.Values(chunk.Messages)...)
	}
	return err
}

// until fetches, through an outage too, until done holds.
func (w *watcher) until(done func() bool) {
	w.t.Helper()
	for !done() {
		if err := w.fetch(); !errors.Is(err, broker.ErrUnavailable) {
			expect.OK(w.t, err)
		}
	}
}

// expect checks the next values, in any order.
func (w *watcher) expect(values ...string) {
	w.t.Helper()
	w.until(func() bool { return len(w.values) >= len(values) })
	expect.Equal(w.t, slices.Sorted(slices.Values(w.values)), slices.Sorted(slices.Values(values)))
	w.values = nil
}

// failure fetches until there is an error.
func (w *watcher) failure() (err error) {
	for err == nil {
		err = w.fetch()
	}
	return err
}

// live returns the position under each lease that lasts.
func (w *watcher) live() map[*broker.Lease]int64 {
	live := map[*broker.Lease]int64{}
	for l, next := range w.next {
		if !l.Revoked() {
			live[l] = next
		}
	}
	return live
}

func (w *watcher) commit() error { return w.Commit(w.ctx, w.live()) }

// both reads the topic outside a group and in one.
func both(t *testing.T, b broker.Broker, topic string) []*watcher {
	return []*watcher{
		watch(t, b, broker.Subscription{Topics: []string{topic}}),
		watch(t, b, broker.Subscription{Topics: []string{topic}, Group: testbed.Name()}),
	}
}

// expectAll also commits for the group, whose leases a rebalance may then take without a repeat.
func expectAll(watchers []*watcher, values ...string) {
	for _, w := range watchers {
		w.t.Helper()
		w.expect(values...)
	}
	expect.OK(watchers[1].t, watchers[1].commit())
}
