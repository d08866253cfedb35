package kafkago

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	segmentio "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol/heartbeat"
	"github.com/segmentio/kafka-go/protocol/leavegroup"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/discovery"
	"github.com/waybill-go/waybill/internal/wait"
	"github.com/waybill-go/waybill/kafka/internal/rpc"
	"github.com/waybill-go/waybill/kafka/kafkago/internal/cluster"
)

// A member keeps a reader in its consumer group: it joins, sends heartbeats and commits. It uses the eager
// protocol, in which each rebalance revokes every lease and grants new ones.
type member struct {
	*reader
	id string // the member id that the coordinator gave us; only run changes it
	// current is set before its leases are granted.
	current atomic.Pointer[generation]
	// committing allows one commit at a time, so that an older one can't overwrite a newer one.
	committing wait.Mutex
}

// A generation is this member's view of the group from one rebalance to the next.
type generation struct {
	rpc.Member
	topics      []string           // what we subscribed to
	assignment  []broker.Partition // what we were given
	noTopicsYet bool               // none of our topics existed at the join, so an empty assignment isn't final
	// Only the group's leader sets these: all members' topics, and the partitions that they had at the
	// rebalance.
	groupTopics     []string
	groupPartitions cluster.LeaderAddresses

	end context.CancelCauseFunc
}

var errTopicsChanged = errors.New("the group's topics have changed")

func newMember(r *reader) *member { return &member{reader: r, committing: wait.NewMutex()} }

// run joins the group, and joins again whenever the generation ends, until ctx does.
func (m *member) run(ctx context.Context) {
	for failures := 0; ctx.Err() == nil; failures++ {
		g, err := m.join(ctx)
		if err == nil {
			m.recordHealth(ctx, nil)
			failures, err = 0, m.runGeneration(ctx, g)
		}
		if errors.Is(err, segmentio.UnknownMemberId) || errors.Is(err, kerr.UnknownMemberID) {
			m.id = ""
		}
		if outOfGeneration(err) || errors.Is(err, errTopicsChanged) {
			err = nil
			if failures == 0 {
				continue
			}
		}
		m.recordHealth(ctx, err)
		_ = m.broker.cfg.backOff(ctx, failures)
	}
}

func (m *member) recordHealth(ctx context.Context, err error) {
	if errors.Is(err, segmentio.InconsistentGroupProtocol) {
		err = fmt.Errorf("the setting assignor (partition.assignment.strategy): %w", err)
	}
	m.fetcher.RecordHealth(ctx, m, wrapf(err, "read as group %q", m.sub.Group))
}

// runGeneration reads the assigned partitions until the generation ends, and returns why it did.
func (m *member) runGeneration(parent context.Context, g *generation) error {
	ctx, end := context.WithCancelCause(parent)
	g.end = end
	m.current.Store(g)
	var heartbeats sync.WaitGroup
	heartbeats.Go(func() { end(m.sendHeartbeats(ctx, g)) })
	defer heartbeats.Wait()

	m.fetcher.Assign(g.assignment)
	m.fetcher.SetAssignmentFinal(!g.noTopicsYet || len(g.assignment) > 0)
	for wait.Sleep(ctx, m.broker.cfg.RefreshInterval) == nil {
		// The fetcher reports an outage.
		if err := m.checkTopics(ctx, g); err != nil && !errors.Is(err, broker.ErrUnavailable) {
			end(err)
		}
	}
	revoked, cause := m.fetcher.Revoke(g.assignment), context.Cause(ctx)
	if errors.Is(cause, segmentio.RebalanceInProgress) || errors.Is(cause, errTopicsChanged) {
		m.commitRevoked(parent, g, revoked)
	}
	return cause
}

// checkTopics returns errTopicsChanged if topics or partitions have come or gone, so that the group must
// rebalance.
func (m *member) checkTopics(ctx context.Context, g *generation) error {
	topics, err := discovery.Topics(ctx, m.broker, m.sub)
	switch {
	case err != nil:
		return err
	case !slices.Equal(topics, g.topics):
		return errTopicsChanged
	case g.groupPartitions != nil:
		topics = g.groupTopics
	case !g.noTopicsYet || len(g.assignment) > 0:
		return nil
	}
	now, err := m.cluster.Leaders(ctx, topics...)
	if err == nil && !maps.EqualFunc(now, g.groupPartitions, func(_, _ string) bool { return true }) {
		return errTopicsChanged
	}
	return err
}

// sendHeartbeats runs until the generation is over, or no heartbeat has been answered for a whole session
// time-out.
func (m *member) sendHeartbeats(ctx context.Context, g *generation) error {
	session := m.broker.cfg.SessionTimeout
	request := &heartbeat.Request{GroupID: g.Group, MemberID: g.ID, GenerationID: g.Generation}
	for heard := time.Now(); wait.Sleep(ctx, m.broker.cfg.HeartbeatInterval) == nil; {
		sent := time.Now()
		limited, cancel := context.WithDeadline(ctx, heard.Add(session))
		_, err := cluster.CallGroup(limited, m.cluster, g.Group, request, 0, func(r *kmsg.HeartbeatResponse) int16 { return r.ErrorCode })
		expired := limited.Err() != nil
		cancel()
		switch {
		case err == nil:
			heard = sent
		case expired:
			return fmt.Errorf("%w: no heartbeat was answered for %v", broker.ErrUnavailable, session)
		case !errors.Is(err, broker.ErrUnavailable):
			return err
		}
		m.recordHealth(ctx, err)
	}
	return nil
}

// commitRevoked commits the finished work of the revoked partitions, while the rebalance still waits for this
// member.
func (m *member) commitRevoked(ctx context.Context, g *generation, revoked []*broker.Lease) {
	if m.sub.Finished == nil {
		return
	}
	limited, cancel := context.WithTimeout(ctx, rpc.LastCommitTimeout)
	defer cancel()
	err := m.committing.Do(limited, func() error {
		next := rpc.FinishedOffsets(m.sub, revoked)
		return m.broker.retry(limited, func() error { return rpc.CommitLeases(limited, m.cluster, g.Member, next) })
	})
	if err != nil && ctx.Err() == nil && !errors.Is(err, broker.ErrRevoked) {
		m.broker.cfg.Logger.Warn("kafkago: no last commit before the rebalance; the next owner repeats some messages",
			"group", g.Group, "error", err)
	}
}

func (m *member) commit(ctx context.Context, next map[*broker.Lease]int64) error {
	var g *generation
	live := maps.Clone(next)
	err := m.broker.retry(ctx, func() error {
		return m.committing.Do(ctx, func() error {
			// Read the generation before checking the leases. A lease that is still valid afterwards belongs
			// to it.
			g = m.current.Load()
			maps.DeleteFunc(live, func(l *broker.Lease, _ int64) bool { return l.Revoked() })
			if len(live) == 0 {
				return nil
			}
			return rpc.CommitLeases(ctx, m.cluster, g.Member, live)
		})
	})
	switch {
	case outOfGeneration(err):
		for l := range next {
			l.Revoke()
		}
		g.end(err)
		return broker.ErrRevoked
	case err == nil && len(live) < len(next):
		return broker.ErrRevoked
	}
	return err
}

// leave tells the group that we are gone, so that it needn't wait for the session time-out.
func (m *member) leave(ctx context.Context) {
	if m.id == "" {
		return
	}
	request := &leavegroup.Request{GroupID: m.sub.Group, MemberID: m.id, Members: []leavegroup.RequestMember{{MemberID: m.id}}}
	err := m.broker.retry(ctx, func() error {
		_, err := cluster.CallGroup(ctx, m.cluster, m.sub.Group, request, 0, func(r *kmsg.LeaveGroupResponse) int16 { return r.ErrorCode })
		return err
	})
	if err != nil {
		m.broker.cfg.Logger.Debug("kafkago: couldn't leave the group", "group", m.sub.Group, "error", err)
	}
}

// outOfGeneration reports whether our generation is over, or the group no longer knows this member.
func outOfGeneration(err error) bool {
	return errors.Is(err, segmentio.UnknownMemberId) || errors.Is(err, segmentio.IllegalGeneration) ||
		errors.Is(err, segmentio.RebalanceInProgress) || rpc.OutOfGroup(err)
}
