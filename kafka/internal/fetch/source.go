package fetch

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/kafka/internal/logs"
)

// replicaTrust is how long a replica is read before its leader is asked again.
const replicaTrust = 5 * time.Minute

// A source fetches some partitions from one server.
type source struct {
	*Reader
	node    int32
	cursors map[broker.Partition]*cursor
	cancel  context.CancelFunc
	ended   sync.WaitGroup
	// rerouted is set when the source has ended because a cursor belongs with another server.
	rerouted atomic.Bool

	// Sources that start together deliver first in a random order. Otherwise the
	// nearest server would always fill a job's one batch.
	turn     <-chan struct{}
	turnOver chan struct{}
}

func (r *Reader) startSource(node int32, cursors map[broker.Partition]*cursor, before *source) *source {
	s := &source{Reader: r, node: node, cursors: cursors, turnOver: make(chan struct{})}
	if before != nil {
		s.turn = before.turnOver
	}
	for _, c := range cursors {
		c.source = s
	}
	var ctx context.Context
	ctx, s.cancel = context.WithCancel(r.life)
	r.sources.Add(1)
	s.ended.Go(func() {
		defer r.sources.Add(-1)
		s.run(ctx)
	})
	return s
}

func (s *source) run(ctx context.Context) {
	defer s.health.note(ctx, s, nil)
	defer s.passTurn(ctx)
	// The first request isn't held, nor is one after a failure, so that the end of an outage shows at once.
	for failures, hold := 0, time.Duration(0); ctx.Err() == nil; {
		unlocated := s.locate(ctx)
		delivered, err := s.fetch(ctx, hold)
		err = logs.Worse(unlocated, err)
		s.passTurn(ctx)
		if s.misrouted(err) {
			s.rerouted.Store(true)
			s.refreshSoon()
			return
		}
		if s.health.note(ctx, s, err); err == nil {
			failures, hold = 0, s.sub.MaxWait
			continue
		}
		if ctx.Err() == nil {
			s.refreshSoon()
		}
		if !delivered {
			s.pause(ctx, failures)
		}
		failures, hold = failures+1, 0
	}
}

// misrouted reports whether a cursor belongs with another server. After a failure, that is its leader.
func (s *source) misrouted(failure error) (found bool) {
	for _, c := range s.cursors {
		if failure != nil {
			c.replicaEnds = time.Time{}
		}
		found = found || s.cfg.Rack != "" && c.node() != s.node
	}
	return found
}

// locate finds the positions that are new, or whose leader has changed, in the log as it is now.
func (s *source) locate(ctx context.Context) error {
	var (
		layout    logs.Layout
		positions broker.Positions
	)
	for p, c := range s.cursors {
		if c.located() {
			continue
		}
		if layout == nil {
			layout, positions = logs.Layout{}, broker.Positions{}
		}
		layout[p], positions[p] = c.leader, c.furthest()
	}
	if layout == nil {
		return nil
	}
	found, err := logs.Locate(ctx, s.cfg.Transport, layout, positions)
	for p, at := range found {
		if at.Log == layout[p].Log {
			s.cursors[p].moveTo(at)
		} else {
			// Mostly the server that told us was out of date.
			err = logs.Worse(err, fmt.Errorf("read %s: the position is of leader epoch %d, and the cluster is at %d: %w",
				p, logs.Epoch(at.Log), logs.Epoch(layout[p].Log), logs.Code(kerr.UnknownLeaderEpoch.Code)))
		}
	}
	return err
}

// fetch makes one request, and delivers all of its reply.
func (s *source) fetch(ctx context.Context, hold time.Duration) (delivered bool, err error) {
	request, names := s.request(hold)
	if len(request.Topics) == 0 {
		return false, nil
	}
	response, err := s.cfg.Transport.ToNode(ctx, s.node, request)
	if err != nil {
		return false, err
	}
	reply := response.(*kmsg.FetchResponse)
	err = logs.Code(reply.ErrorCode)
	var (
		stretches []*stretch
		outside   logs.Layout
	)
	for _, topic := range reply.Topics {
		if topic.Topic == "" {
			topic.Topic = names[topic.TopicID]
		}
		for i := range topic.Partitions {
			fetched := &topic.Partitions[i]
			c := s.cursors[broker.Partition{Topic: topic.Topic, ID: fetched.Partition}]
			switch {
			case c == nil || !c.located():
			case fetched.ErrorCode == kerr.OffsetOutOfRange.Code && s.node == c.leader.Node:
				if outside == nil {
					outside = logs.Layout{}
				}
				outside[c.partition] = c.leader
			case fetched.ErrorCode != 0:
				err = logs.Worse(err, fmt.Errorf("read %s: %w", c.partition, logs.Code(fetched.ErrorCode)))
			case s.cfg.Rack != "" && reply.Version >= 11 && fetched.PreferredReadReplica >= 0:
				c.replica, c.replicaEnds = fetched.PreferredReadReplica, time.Now().Add(replicaTrust)
			default:
				if c.exact, c.end = true, max(c.end, fetched.LastStableOffset); len(fetched.RecordBatches) > 0 {
					stretches = append(stretches, s.newStretch(c, fetched))
				}
			}
		}
	}
	if outside != nil {
		err = logs.Worse(err, s.restart(ctx, outside))
	}
	delivered, failure := s.deliverAll(ctx, stretches)
	return delivered, logs.Worse(err, failure)
}

// request also returns the topics' names, which a reply may leave out.
func (s *source) request(hold time.Duration) (*kmsg.FetchRequest, map[[16]byte]string) {
	request, names := kmsg.NewPtrFetchRequest(), map[[16]byte]string{}
	size := max(min(s.cfg.MaxBytes, s.allowance(replyShare)), 1)
	request.IsolationLevel, request.Rack = logs.ReadCommitted, s.cfg.Rack
	request.MaxWaitMillis, request.MinBytes, request.MaxBytes = int32(min(hold.Milliseconds(), 1<<30)), int32(min(s.cfg.MinBytes, size)), int32(size)
	places := map[string]int{}
	for p, c := range s.cursors {
		if !c.located() {
			continue
		}
		i, seen := places[p.Topic]
		if !seen {
			id := logs.TopicID(c.at.Log)
			i, places[p.Topic], names[id] = len(request.Topics), len(request.Topics), p.Topic
			request.Topics = append(request.Topics, kmsg.FetchRequestTopic{Topic: p.Topic, TopicID: id})
		}
		partition := kmsg.NewFetchRequestTopicPartition()
		partition.Partition, partition.FetchOffset = p.ID, c.at.Offset
		partition.CurrentLeaderEpoch, partition.PartitionMaxBytes = logs.Epoch(c.at.Log), int32(s.cfg.PartitionBytes)
		request.Topics[i].Partitions = append(request.Topics[i].Partitions, partition)
	}
	// The server fills a reply from the front, so a fixed order would starve the back.
	for _, topic := range shuffled(request.Topics) {
		shuffled(topic.Partitions)
	}
	return request, names
}

// restart moves positions that are outside their logs to the oldest message kept.
func (s *source) restart(ctx context.Context, outside logs.Layout) error {
	firsts, err := logs.Firsts(ctx, s.cfg.Transport, outside)
	if err != nil {
		return err
	}
	for p, first := range firsts {
		switch c := s.cursors[p]; {
		case c == nil || !c.located():
		case first == c.at.Offset: // the log has caught up meanwhile
		case first < c.at.Offset:
			// The log is shorter, and no epoch tells from where it differs: repeat, never skip.
			c.moveTo(broker.Position{Offset: first, Log: c.at.Log})
		default:
			past := portion{chunks: []broker.Chunk{{Lease: c.lease, Next: first, End: max(c.end, first)}}, of: []*cursor{c}}
			if c.exact && !logs.StartMovedByCompaction(ctx, s.cfg.Transport, s.node, p.Topic) {
				past.gaps = []broker.Gap{{Lease: c.lease, From: c.at.Offset, To: first}}
			}
			if s.deliver(ctx, past) {
				c.at.Offset = first
			}
		}
	}
	return nil
}
