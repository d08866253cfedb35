package kafka

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"sync"
	"sync/atomic"
)

// replacementProducers holds a new producer for each topic that was deleted while the Broker was sending to
// it.
//
// franz-go refuses such a topic for good, even after it is created again. Its own remedy,
// PurgeTopicsFromClient, restarts the sequence numbers, after which the server may drop new messages as
// duplicates. A new producer has a new producer id, which is safe.
type replacementProducers struct {
	byTopic atomic.Pointer[map[string]*producer] // copy-on-write, since every send reads it

	mu     sync.Mutex
	all    []*producer
	closed bool
}

func (b *Broker) producerFor(topic string) *producer {
	if byTopic := b.replacements.byTopic.Load(); byTopic != nil {
		return cmp.Or((*byTopic)[topic], b.producer)
	}
	return b.producer
}

// replaceProducer is called by a producer that can no longer send to the topic.
func (b *Broker) replaceProducer(old *producer, topic string) {
	r := &b.replacements
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed || b.producerFor(topic) != old {
		return
	}
	if p, err := newProducer(b.cfg); err == nil { // the same settings have made one before
		p.onTopicDeleted = b.replaceProducer
		r.all = append(r.all, p)
		byTopic := map[string]*producer{}
		if old := r.byTopic.Load(); old != nil {
			maps.Copy(byTopic, *old)
		}
		byTopic[topic] = p
		r.byTopic.Store(&byTopic)
	}
}

func (r *replacementProducers) close(ctx context.Context) (err error) {
	r.mu.Lock()
	r.closed = true
	all := r.all
	r.mu.Unlock()
	for _, p := range all {
		err = errors.Join(err, p.close(ctx))
	}
	return err
}
