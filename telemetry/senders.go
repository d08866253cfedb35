package telemetry

import (
	"context"
	"maps"
	"sync"

	"go.opentelemetry.io/otel/metric"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/sender"
)

// WatchSender reports s's sends by outcome, its queue depth and its unresolved keys, summed with those
// of the topic's other senders. Like every Watch method, it costs nothing until metrics are collected.
//
// After stop, s is watched until its queue is empty. Its counts stay in the sums.
func (t *Telemetry) WatchSender(s *sender.Sender) (stop func()) {
	return t.senders.add(s)
}

func (t *Telemetry) observeSenders(_ context.Context, o metric.Observer) error {
	for name, stats := range t.senders.sums() {
		topic := topicKey.String(name)
		for outcome, count := range map[string]int64{
			broker.Stored.String(): stats.Stored, broker.NotStored.String(): stats.NotStored,
			broker.Unknown.String(): stats.Unknown, "staged": stats.Staged,
		} {
			o.ObserveInt64(t.sends, count, metric.WithAttributes(topic, outcomeKey.String(outcome)))
		}
		o.ObserveInt64(t.queued, stats.Queued, metric.WithAttributes(topic))
		o.ObserveInt64(t.unresolvedKeys, stats.UnresolvedKeys, metric.WithAttributes(topic))
	}
	return nil
}

// senderCounts sums the stats of the watched senders by topic. It keeps the final stats of those that
// are no longer watched. Otherwise their last sends would never be exported, and a counter would fall.
type senderCounts struct {
	mu       sync.Mutex
	stopped  map[*sender.Sender]bool // every watched sender, and whether its stop was called
	released statsByTopic
}

func (t *senderCounts) add(s *sender.Sender) (stop func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.stopped[s] = false
	return sync.OnceFunc(func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if _, watched := t.stopped[s]; watched {
			t.stopped[s] = true
			t.releaseIfDrained(s)
		}
	})
}

// releaseIfDrained stops watching s if its queue is empty. Waiting for that counts the last sends,
// because a deferred stop runs before the sender's deferred Close.
func (t *senderCounts) releaseIfDrained(s *sender.Sender) {
	if stats := s.Stats(); stats.Queued == 0 {
		t.released.add(s.Topic(), stats)
		delete(t.stopped, s)
	}
}

func (t *senderCounts) sums() statsByTopic {
	t.mu.Lock()
	defer t.mu.Unlock()
	for s, stopped := range t.stopped {
		if stopped {
			t.releaseIfDrained(s)
		}
	}
	sums := maps.Clone(t.released)
	for s := range t.stopped {
		sums.add(s.Topic(), s.Stats())
	}
	return sums
}

// statsByTopic has the summed stats of each topic's senders.
type statsByTopic map[string]sender.Stats

func (t statsByTopic) add(topic string, more sender.Stats) {
	sum := t[topic]
	sum.Stored += more.Stored
	sum.NotStored += more.NotStored
	sum.Unknown += more.Unknown
	sum.Staged += more.Staged
	sum.Queued += more.Queued
	sum.UnresolvedKeys += more.UnresolvedKeys
	t[topic] = sum
}
