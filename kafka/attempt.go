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

// An attempt is one try at sending a message through franz-go.
//
// It is also its record's context.Context, for two reasons. The context is the only value that franz-go
// carries through to the partitioner, the hooks and the promise. And franz-go checks it just before it sends a
// batch, which lets Done hold back a batch that would overtake a failure.
//
// One is allocated for each message, so keep it small.
type attempt struct {
	record kgo.Record

	partition atomic.Pointer[partitionQueue] // set once franz-go has buffered it for a partition
	message   *broker.Message
	done      func(error)
	queued    *queueState // nil unless the message was queued or has failed
	topic     *topicQueue
	ahead     uint64 // how many attempts the partition had before this one

	guard               broker.Guard
	pinned              *int32
	written, unanswered uint32 // the producer's counts when the attempt started
	cancelled           atomic.Bool
	hash                uint8 // an index into hashes, which is smaller than the name
}

var hashes = [...]broker.KeyHash{"", broker.Murmur2, broker.CRC32, broker.FNV1a, "unknown"}

func newAttempt(m *broker.Message, route broker.Route, done func(error)) *attempt {
	a := &attempt{message: m, done: done, guard: route.Guard, pinned: route.Partition}
	for int(a.hash) < len(hashes)-1 && hashes[a.hash] != route.Hash {
		a.hash++
	}
	return a
}

func (a *attempt) route() broker.Route {
	return broker.Route{Partition: a.pinned, Hash: hashes[a.hash], Guard: a.guard}
}

// queueState is the extra state of a message that was queued or has failed. All its attempts share it.
type queueState struct {
	keyorder.Entry
	since    time.Time // when it was first queued
	err      error     // of its last attempt
	routeErr error     // why the partitioner found no partition
}

func (a *attempt) markQueued(number uint64) {
	if a.queued == nil {
		a.queued = &queueState{Entry: keyorder.NewEntry(a.message, a.route()), since: time.Now()}
		a.queued.Number = number
		a.topic.producer.queued.Add(1)
	}
}

// start hands the attempt to franz-go. The caller has counted it in topicQueue.unpartitioned.
func (a *attempt) start() {
	p, m, r := a.topic.producer, a.message, &a.record
	a.written, a.unanswered = p.written.Load(), p.unanswered.Load()
	r.Context, r.Topic, r.Key, r.Value, r.Timestamp = a, m.Topic, m.Key, m.Value, m.Time
	r.Headers = castHeaders[kgo.RecordHeader](m.Headers)
	p.client.Produce(context.Background(), r, onProduceResult)
}

func (a *attempt) checkGuard() error {
	if a.guard == nil {
		return nil
	}
	return a.guard.Check()
}

// sendUnless starts a queued message. It fails the message instead if err is set, the producer is dropping its
// messages, or the delivery time-out has passed.
func (a *attempt) sendUnless(err error) (sent bool) {
	p := a.topic.producer
	switch dropping := p.dropErr.Load(); {
	case err != nil:
	case dropping != nil:
		err = *dropping
	case time.Since(a.queued.since) > p.deliveryTimeout:
		err = fmt.Errorf("not delivered in %v: %w", p.deliveryTimeout, broker.ErrUnavailable)
	default:
		a.topic.unpartitioned.Add(1)
		// Make a new attempt, since franz-go may still read the context of the earlier one.
		next := newAttempt(a.message, a.route(), a.done)
		next.topic, next.queued = a.topic, a.queued
		next.start()
		return true
	}
	a.finish(err)
	return false
}

// finish gives the caller the message's final result.
func (a *attempt) finish(err error) {
	a.done(err)
	if a.queued != nil {
		a.topic.producer.queued.Add(-1)
	}
}

// OnProduceRecordPartitioned implements kgo.HookProduceRecordPartitioned. It runs under the partition's lock.
func (*producer) OnProduceRecordPartitioned(r *kgo.Record, _ int32) {
	a := r.Context.(*attempt)
	q := a.topic.ensurePartitions(int(r.Partition) + 1)[r.Partition]
	a.ahead = q.buffered.Add(1) - 1
	if q.firstAfterIdle(a.ahead) {
		a.cancelled.Store(true) // it comes back to the partitionQueue, which sends it alone
	}
	a.partition.Store(q)
	a.topic.donePartitioning()
}

var closedChannel = func() chan struct{} { c := make(chan struct{}); close(c); return c }()

// Done implements context.Context. franz-go calls it on the first record of a partition's oldest batch, just
// before it sends that batch. This is the last moment to stop the batch from overtaking an earlier message
// that failed. A closed channel makes franz-go fail the batch.
func (a *attempt) Done() <-chan struct{} {
	if q := a.partition.Load(); q == nil || !a.cancelled.Load() && q.earlierSucceeded(a.ahead) {
		return nil
	}
	a.cancelled.Store(true)
	return closedChannel
}

func (a *attempt) Err() error {
	if a.cancelled.Load() {
		return context.Canceled
	}
	return nil
}

func (*attempt) Deadline() (time.Time, bool) { return time.Time{}, false }
func (*attempt) Value(any) any               { return nil }

// onProduceResult is the promise of every record.
func onProduceResult(r *kgo.Record, err error) {
	a := r.Context.(*attempt)
	q := a.partition.Load()
	if q == nil {
		a.topic.failedUnpartitioned(a, err)
		return
	}
	q.recordResult(a, err)
	if err == nil {
		a.message.Partition, a.message.Offset, a.message.Time = r.Partition, r.Offset, r.Timestamp
		a.finish(nil)
	}
}

// failure returns the error for the caller, which says whether the message may have been stored. franz-go
// reports only its last try, and an earlier one may have succeeded, so "not stored" needs proof.
func (a *attempt) failure(err error) error {
	if a.queued != nil && a.queued.routeErr != nil {
		a.topic.producer.client.ForceMetadataRefresh() // the partition may be new
		return a.queued.routeErr
	}
	requests := a.topic.producer.written.Load() - a.written
	neverSent := requests == 0 && !isAny(err, kgo.ErrClientClosed) // Close can cut into a write
	// franz-go also retries some requests that were answered and stored, such as one whose replicas were slow.
	// So a refusal is proof only if its reason would have stopped the earlier tries too, or if there were
	// none.
	lasting := batchRejected(err) || isAny(err, kerr.InvalidTopicException, kerr.UnknownTopicOrPartition, kerr.UnknownTopicID)
	firstTry := requests == 1 && isAny(err, kerr.TopicAuthorizationFailed, kerr.CorruptMessage)
	refused := (lasting || firstTry) && a.topic.producer.unanswered.Load() == a.unanswered
	// A failed message keeps its transaction from committing, so no reader will ever see it.
	if a.partition.Load() == nil || neverSent || refused || a.topic.producer.transactional {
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
