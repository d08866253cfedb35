package fetch

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/lease"
	"github.com/waybill-go/waybill/kafka/internal/rpc"
)

// replicaTTL is how long we fetch from a follower before asking the leader again.
const replicaTTL = 5 * time.Minute

// A worker is a goroutine that fetches a fixed set of partitions from one server. The Reader starts and stops
// it.
type worker struct {
	*Reader
	node    int32
	cursors map[broker.Partition]*cursor
	cancel  context.CancelFunc
	ended   sync.WaitGroup
	// moved is set when the worker has ended because one of its partitions must be fetched from another
	// server.
	moved atomic.Bool
	// refused is each delivery's channel of that name.
	refused     chan lease.Pauses
	endsWatched time.Time // when the ends of all its partitions were last known

	// Workers that start together make their first deliveries in a random order. Otherwise a job that reads
	// one batch and exits would always get the partitions of the nearest server.
	turn     <-chan struct{}
	turnOver chan struct{}
}

func (r *Reader) startWorker(node int32, cursors map[broker.Partition]*cursor, before *worker) *worker {
	w := &worker{Reader: r, node: node, cursors: cursors, turnOver: make(chan struct{}), refused: make(chan lease.Pauses, 1)}
	if before != nil {
		w.turn = before.turnOver
	}
	for _, c := range cursors {
		c.worker = w
	}
	var ctx context.Context
	ctx, w.cancel = context.WithCancel(r.ctx)
	r.workerCount.Add(1)
	w.ended.Go(func() {
		defer r.workerCount.Add(-1)
		w.run(ctx)
	})
	return w
}

func (w *worker) run(ctx context.Context) {
	defer w.health.record(ctx, w, nil)
	defer w.passTurn(ctx)
	// The first request is no long poll, nor is one after a failure, so that the end of an outage shows at
	// once.
	for failures, maxWait := 0, time.Duration(0); ctx.Err() == nil; {
		unlocated := w.locate(ctx)
		paused := w.paused()
		unwatched := w.watchEnds(ctx, paused)
		delivered, err := w.fetch(ctx, maxWait, paused)
		if errors.Is(err, errResumed) {
			maxWait = 0
			continue
		}
		err = rpc.WorseError(rpc.WorseError(unlocated, unwatched), err)
		w.passTurn(ctx)
		if w.needsOtherServer(err) {
			w.moved.Store(true)
			w.refreshSoon()
			return
		}
		w.health.record(ctx, w, err)
		if err == nil {
			failures, maxWait = 0, w.sub.MaxWait
			w.idleWhilePaused(ctx)
			continue
		}
		if ctx.Err() == nil {
			w.refreshSoon()
		}
		if !delivered {
			w.backOff(ctx, failures)
		}
		failures, maxWait = failures+1, 0
	}
}

// needsOtherServer reports whether a partition must now be fetched from another server. After a failure, every
// partition goes back from a follower to its leader.
func (w *worker) needsOtherServer(failure error) (found bool) {
	for _, c := range w.cursors {
		if failure != nil {
			c.replicaUntil = time.Time{}
		}
		found = found || w.cfg.Rack != "" && c.node() != w.node
	}
	return found
}

// locate checks positions against the log, if they are new or their partition's leader has changed.
func (w *worker) locate(ctx context.Context) error {
	var (
		leaders   rpc.Leaders
		positions broker.Positions
	)
	for p, c := range w.cursors {
		if c.located() {
			continue
		}
		if leaders == nil {
			leaders, positions = rpc.Leaders{}, broker.Positions{}
		}
		leaders[p], positions[p] = c.leader, c.furthest()
	}
	if leaders == nil {
		return nil
	}
	found, err := rpc.Locate(ctx, w.cfg.Transport, leaders, positions)
	for p, at := range found {
		if at.Log == leaders[p].Log {
			w.cursors[p].moveTo(at)
		} else {
			// This mostly means that our metadata is stale.
			err = rpc.WorseError(err, fmt.Errorf("read %s: the position is of leader epoch %d, and the cluster is at %d: %w",
				p, rpc.Epoch(at.Log), rpc.Epoch(leaders[p].Log), rpc.CodeError(kerr.UnknownLeaderEpoch.Code)))
		}
	}
	return err
}

// fetch makes one request, and delivers all of its reply.
func (w *worker) fetch(ctx context.Context, maxWait time.Duration, paused lease.Pauses) (delivered bool, err error) {
	request, names := w.request(maxWait, paused)
	if len(request.Topics) == 0 {
		return false, nil
	}
	response, err := w.send(ctx, request, paused)
	if err != nil {
		return false, err
	}
	reply := response.(*kmsg.FetchResponse)
	err = rpc.CodeError(reply.ErrorCode)
	var (
		replies    []*partitionReply
		outOfRange rpc.Leaders
	)
	for _, topic := range reply.Topics {
		if topic.Topic == "" {
			topic.Topic = names[topic.TopicID]
		}
		for i := range topic.Partitions {
			fetched := &topic.Partitions[i]
			c := w.cursors[broker.Partition{Topic: topic.Topic, ID: fetched.Partition}]
			switch {
			case c == nil || !c.located():
			case fetched.ErrorCode == kerr.OffsetOutOfRange.Code && w.node == c.leader.Node:
				if outOfRange == nil {
					outOfRange = rpc.Leaders{}
				}
				outOfRange[c.partition] = c.leader
			case fetched.ErrorCode != 0:
				err = rpc.WorseError(err, fmt.Errorf("read %s: %w", c.partition, rpc.CodeError(fetched.ErrorCode)))
			case w.cfg.Rack != "" && reply.Version >= 11 && fetched.PreferredReadReplica >= 0:
				c.replica, c.replicaUntil = fetched.PreferredReadReplica, time.Now().Add(replicaTTL)
			default:
				c.reportGaps, c.end = true, max(c.end, fetched.LastStableOffset)
				if len(fetched.RecordBatches) > 0 {
					replies = append(replies, w.newPartitionReply(c, fetched))
				}
			}
		}
	}
	if outOfRange != nil {
		err = rpc.WorseError(err, w.resetOutOfRange(ctx, outOfRange))
	}
	delivered, failure := w.deliverAll(ctx, replies)
	return delivered, rpc.WorseError(err, failure)
}

// request builds a fetch. It also returns the topics' names by id, since newer replies have only ids.
func (w *worker) request(maxWait time.Duration, paused lease.Pauses) (*kmsg.FetchRequest, map[[16]byte]string) {
	request, names := kmsg.NewPtrFetchRequest(), map[[16]byte]string{}
	size := max(min(w.cfg.MaxBytes, w.memoryBudget(replyDivisor)), 1)
	request.IsolationLevel, request.Rack = rpc.ReadCommitted, w.cfg.Rack
	request.MaxWaitMillis, request.MinBytes, request.MaxBytes = int32(min(maxWait.Milliseconds(), 1<<30)), int32(min(w.cfg.MinBytes, size)), int32(size)
	topicIndex := map[string]int{}
	for p, c := range w.cursors {
		if !c.located() || paused.Has(c.lease) {
			continue
		}
		i, seen := topicIndex[p.Topic]
		if !seen {
			id := rpc.TopicID(c.position.Log)
			i, topicIndex[p.Topic], names[id] = len(request.Topics), len(request.Topics), p.Topic
			request.Topics = append(request.Topics, kmsg.FetchRequestTopic{Topic: p.Topic, TopicID: id})
		}
		partition := kmsg.NewFetchRequestTopicPartition()
		partition.Partition, partition.FetchOffset = p.ID, c.position.Offset
		partition.CurrentLeaderEpoch, partition.PartitionMaxBytes = rpc.Epoch(c.position.Log), int32(w.cfg.PartitionBytes)
		request.Topics[i].Partitions = append(request.Topics[i].Partitions, partition)
	}
	// The server fills a reply from the front, so a fixed order would starve the back.
	for _, topic := range shuffled(request.Topics) {
		shuffled(topic.Partitions)
	}
	return request, names
}

// resetOutOfRange handles OFFSET_OUT_OF_RANGE. It moves each position to the log's start, and reports a gap if
// that skips messages.
func (w *worker) resetOutOfRange(ctx context.Context, outOfRange rpc.Leaders) error {
	starts, err := rpc.StartOffsets(ctx, w.cfg.Transport, outOfRange)
	if err != nil {
		return err
	}
	for p, first := range starts {
		switch c := w.cursors[p]; {
		case c == nil || !c.located():
		case first == c.position.Offset: // the log has caught up meanwhile
		case first < c.position.Offset:
			// The position is past the log's end, and no epoch tells where the log differs. Repeating is safer
			// than skipping.
			c.moveTo(broker.Position{Offset: first, Log: c.position.Log})
		default:
			past := delivery{chunks: []broker.Chunk{{Lease: c.lease, Next: first, End: max(c.end, first)}}, cursors: []*cursor{c}}
			if c.reportGaps && !rpc.StartMovedByCompaction(ctx, w.cfg.Transport, w.node, p.Topic) {
				past.gaps = []broker.Gap{{Lease: c.lease, From: c.position.Offset, To: first}}
			}
			w.deliver(ctx, past)
		}
	}
	return nil
}
