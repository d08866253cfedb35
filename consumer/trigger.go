package consumer

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/waybill-go/waybill/matchers"
)

// A Trigger is the settings of Realtime and Interval. The zero Trigger handles
// every message, tries three times, and then stops with the error.
type Trigger struct {
	// Matcher, if set, picks the messages to handle; the others are skipped and committed.
	// If it fails on a message, that isn't retried. Args are its arguments.
	Matcher matchers.Matcher
	Args    any

	Retry Retry
	// DeadLetterTopic, if set, takes the messages that failed for good, and the
	// trigger goes on. The topic must exist.
	DeadLetterTopic string

	// DrainTimeout is how long a running handler may go on at shutdown, before
	// its context is cancelled. Default 10 s.
	DrainTimeout time.Duration

	// Concurrency is how many handlers Realtime runs at once. Default 1.
	Concurrency int
	// Order is what Realtime keeps in order. Default PerPartition.
	Order Order

	// Every is the time between Interval's polls. Default 60 s.
	Every time.Duration
}

// Order says which messages a concurrent trigger handles one after another.
type Order string

const (
	// PerPartition keeps each partition in order.
	PerPartition Order = "partition"
	// PerKey keeps each key in order, and so can use more handlers than there are
	// partitions. That holds across topics. Messages without a key stay in order per partition.
	PerKey Order = "key"
)

func (t Trigger) withDefaults() (Trigger, error) {
	if t.DeadLetterTopic != "" {
		// Later messages overtake a dead letter, so retry for longer than a short outage lasts.
		t.Retry.Attempts = cmp.Or(t.Retry.Attempts, 15)
	}
	t.Retry.Attempts = cmp.Or(t.Retry.Attempts, 3)
	t.Retry.Backoff = cmp.Or(t.Retry.Backoff, 100*time.Millisecond)
	t.Retry.MaxBackoff = cmp.Or(t.Retry.MaxBackoff, max(10*time.Second, t.Retry.Backoff))
	t.DrainTimeout = cmp.Or(t.DrainTimeout, 10*time.Second)
	t.Concurrency = cmp.Or(t.Concurrency, 1)
	t.Order = cmp.Or(t.Order, PerPartition)
	t.Every = cmp.Or(t.Every, time.Minute)
	switch {
	case t.Order != PerPartition && t.Order != PerKey:
		return t, fmt.Errorf("order %q is neither partition nor key", t.Order)
	case min(t.Retry.Attempts, t.Concurrency) < 0, min(t.Retry.Backoff, t.Retry.MaxBackoff, t.DrainTimeout, t.Every) < 0:
		return t, errors.New("a limit or duration is negative")
	}
	return t, nil
}
