package telemetry

import (
	"context"
	"maps"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
)

// totals sums the counts of the watched consumers and waits. It keeps the final counts of those that
// are no longer watched. Otherwise a job that ends between two collections would never show its failures.
type totals struct {
	mu       sync.Mutex
	watched  map[any]func(counts)
	released counts
}

// watch has count called at each collection, and a last time by stop. A source that is watched twice counts once.
func (t *totals) watch(source any, count func(counts)) (stop func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.watched[source] = count
	return sync.OnceFunc(func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if count := t.watched[source]; count != nil {
			count(t.released)
			delete(t.watched, source)
		}
	})
}

func (t *totals) observe(_ context.Context, o metric.Observer) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	sums := maps.Clone(t.released)
	for _, count := range t.watched {
		count(sums)
	}
	for s, sum := range sums {
		o.ObserveInt64(*s.counter, sum.value, metric.WithAttributeSet(sum.attributes))
	}
	return nil
}

// counts has a sum for each counter and set of attributes.
type counts map[series]total

type series struct {
	counter    *metric.Int64ObservableCounter // a pointer, since a provider's instruments needn't be comparable
	attributes attribute.Distinct
}

type total struct {
	attributes attribute.Set
	value      int64
}

func (c counts) add(counter *metric.Int64ObservableCounter, value int64, attributes ...attribute.KeyValue) {
	set := attribute.NewSet(attributes...)
	s := series{counter, set.Equivalent()}
	c[s] = total{set, c[s].value + value}
}
