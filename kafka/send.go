package kafka

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/keyorder"
)

// A send is one try at a message. It is its record's context, which is the
// only thing that franz-go carries through to the partitioner and the promise.
// Its size shows in the speed of small messages.
type send struct {
	record kgo.Record

	partition atomic.Pointer[partitionQueue] // set once franz-go has it there
	message   *broker.Message
	done      func(error)
	held      *held
	topic     *topicQueue
	ahead     uint64 // how many sends the partition had before it

	guard               broker.Guard
	pinned              *int32
	written, unanswered uint32 // the producer's counts when it started
	veto                atomic.Bool
	hash                uint8 // an index of hashes
}

var hashes = [...]broker.KeyHash{"", broker.Murmur2, broker.CRC32, broker.FNV1a, "unknown"}

func newSend(m *broker.Message, route broker.Route, done func(error)) *send {
	s := &send{message: m, done: done, guard: route.Guard, pinned: route.Partition}
	for int(s.hash) < len(hashes)-1 && hashes[s.hash] != route.Hash {
		s.hash++
	}
	return s
}

func (s *send) route() broker.Route {
	return broker.Route{Partition: s.pinned, Hash: hashes[s.hash], Guard: s.guard}
}

// held is what a message gains once a topicQueue has held it.
type held struct {
	keyorder.Entry
	since    time.Time
	err      error // of its last try
	routeErr error
}

func (s *send) markHeld(number uint64) {
	if s.held == nil {
		s.held = &held{Entry: keyorder.NewEntry(s.message, s.route()), since: time.Now()}
		s.held.Number = number
		s.topic.producer.held.Add(1)
	}
}

// start hands s to franz-go. The caller has counted it in t.entering.
func (s *send) start() {
	p, m, r := s.topic.producer, s.message, &s.record
	s.written, s.unanswered = p.written.Load(), p.unanswered.Load()
	r.Context, r.Topic, r.Key, r.Value, r.Timestamp = s, m.Topic, m.Key, m.Value, m.Time
	r.Headers = castHeaders[kgo.RecordHeader](m.Headers)
	p.client.Produce(context.Background(), r, settleSend)
}

func (s *send) checkGuard() error {
	if s.guard == nil {
		return nil
	}
	return s.guard.Check()
}

// sendUnless starts a held message, or fails it with err, or because its time is up.
func (s *send) sendUnless(err error) (sent bool) {
	p := s.topic.producer
	switch dropping := p.dropping.Load(); {
	case err != nil:
	case dropping != nil:
		err = *dropping
	case time.Since(s.held.since) > p.deliveryTimeout:
		err = fmt.Errorf("not delivered in %v: %w", p.deliveryTimeout, broker.ErrUnavailable)
	default:
		s.topic.entering.Add(1)
		// A new send, since franz-go may still look at that of an earlier try.
		next := newSend(s.message, s.route(), s.done)
		next.topic, next.held = s.topic, s.held
		next.start()
		return true
	}
	s.finish(err)
	return false
}

func (s *send) finish(err error) {
	s.done(err)
	if s.held != nil {
		s.topic.producer.held.Add(-1)
	}
}

// OnProduceRecordPartitioned implements kgo.HookProduceRecordPartitioned. It runs under the partition's lock.
func (*producer) OnProduceRecordPartitioned(r *kgo.Record, _ int32) {
	s := r.Context.(*send)
	q := s.topic.grow(int(r.Partition) + 1)[r.Partition]
	s.ahead = q.buffered.Add(1) - 1
	if q.wakesUp(s.ahead) {
		s.veto.Store(true)
	}
	s.partition.Store(q)
	s.topic.entered()
}

var closedChannel = func() chan struct{} { c := make(chan struct{}); close(c); return c }()

// Done is franz-go's question whether to send a partition's oldest batch, which
// starts with s. That is the last moment to keep it from passing a failure.
func (s *send) Done() <-chan struct{} {
	if q := s.partition.Load(); q == nil || !s.veto.Load() && q.clear(s.ahead) {
		return nil
	}
	s.veto.Store(true)
	return closedChannel
}

func (s *send) Err() error {
	if s.veto.Load() {
		return context.Canceled
	}
	return nil
}

func (*send) Deadline() (time.Time, bool) { return time.Time{}, false }
func (*send) Value(any) any               { return nil }

func settleSend(r *kgo.Record, err error) {
	s := r.Context.(*send)
	q := s.partition.Load()
	if q == nil {
		s.topic.bounced(s, err)
		return
	}
	q.settle(s, err)
	if err == nil {
		s.message.Partition, s.message.Offset, s.message.Time = r.Partition, r.Offset, r.Timestamp
		s.finish(nil)
	}
}

// failure decides the outcome. franz-go reports only the last attempt, and an
// earlier one may have been stored, so "not stored" needs proof.
func (s *send) failure(err error) error {
	if s.held != nil && s.held.routeErr != nil {
		s.topic.producer.client.ForceMetadataRefresh() // the partition may be new
		return s.held.routeErr
	}
	requests := s.topic.producer.written.Load() - s.written
	neverSent := requests == 0 && !isAny(err, kgo.ErrClientClosed) // Close can cut into a write
	// A retry follows even an answered attempt, such as one whose replicas were slow.
	// So the reason must be one that held then too, or there was no earlier attempt.
	lasting := refusal(err) || isAny(err, kerr.InvalidTopicException, kerr.UnknownTopicOrPartition, kerr.UnknownTopicID)
	firstTry := requests == 1 && isAny(err, kerr.TopicAuthorizationFailed, kerr.CorruptMessage)
	refused := (lasting || firstTry) && s.topic.producer.unanswered.Load() == s.unanswered
	// A failed message keeps its transaction from committing, so no reader will ever see it.
	if s.partition.Load() == nil || neverSent || refused || s.topic.producer.transactional {
		return classify(err)
	}
	return fmt.Errorf("%w: %w", broker.ErrOutcomeUnknown, classify(err))
}

// batchSize is the size on the wire of a batch that holds only m.
func batchSize(m *broker.Message) int {
	const batchHeader, recordHeader = 65, 3
	prefix := func(length int) int { return kbin.VarlongLen(int64(length)) }
	record := recordHeader + m.Size() + prefix(len(m.Key)) + prefix(len(m.Value)) + prefix(len(m.Headers))
	for _, h := range m.Headers {
		record += prefix(len(h.Key)) + prefix(len(h.Value))
	}
	return batchHeader + prefix(record) + record
}
