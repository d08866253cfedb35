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
	"github.com/waybill-go/waybill/kafka/internal/common"
	"github.com/waybill-go/waybill/kafka/internal/logs"
	"github.com/waybill-go/waybill/kafka/kafkago/internal/cluster"
)

// A member keeps a reader in its group. The protocol is the eager one: each
// generation ends every lease, and mints new ones.
type member struct {
	*reader
	id string // the server's name for us; only run changes it
	// current is set before its leases are granted.
	current atomic.Pointer[generation]
	// committing admits one commit at a time, so that an older one can't land last.
	committing wait.Mutex
}

// A generation is one round of the group.
type generation struct {
	logs.Member
	topics []string           // what we subscribed to
	share  []broker.Partition // what we were given
	early  bool               // none of our topics existed yet, so an empty share is not the last word
	// watched and divided are the leader's: all members' topics, and their partitions then.
	watched []string
	divided cluster.Leaders

	end context.CancelCauseFunc
}

var errTopicsChanged = errors.New("the group's topics have changed")

func newMember(r *reader) *member { return &member{reader: r, committing: wait.NewMutex()} }

func (m *member) run(ctx context.Context) {
	for failures := 0; ctx.Err() == nil; failures++ {
		g, err := m.join(ctx)
		if err == nil {
			m.note(ctx, nil)
			failures, err = 0, m.serve(ctx, g)
		}
		if errors.Is(err, segmentio.UnknownMemberId) || errors.Is(err, kerr.UnknownMemberID) {
			m.id = ""
		}
		if outOfGeneration(err) || errors.Is(err, errTopicsChanged) {
			if err = nil; failures == 0 {
				continue
			}
		}
		m.note(ctx, err)
		_ = m.broker.cfg.pause(ctx, failures)
	}
}

func (m *member) note(ctx context.Context, err error) {
	if errors.Is(err, segmentio.InconsistentGroupProtocol) {
		err = fmt.Errorf("the setting assignor (partition.assignment.strategy): %w", err)
	}
	m.fetcher.Note(ctx, m, during(err, "read as group %q", m.sub.Group))
}

// serve reads the generation's share, and returns why that ended.
func (m *member) serve(life context.Context, g *generation) error {
	ctx, end := context.WithCancelCause(life)
	g.end = end
	m.current.Store(g)
	var beating sync.WaitGroup
	beating.Go(func() { end(m.beat(ctx, g)) })
	defer beating.Wait()

	m.fetcher.Assign(g.share)
	m.fetcher.Settle(!g.early || len(g.share) > 0)
	for wait.Sleep(ctx, m.broker.cfg.RefreshInterval) == nil {
		// The fetcher reports an outage.
		if err := m.checkTopics(ctx, g); err != nil && !errors.Is(err, broker.ErrUnavailable) {
			end(err)
		}
	}
	revoked, cause := m.fetcher.Revoke(g.share), context.Cause(ctx)
	if errors.Is(cause, segmentio.RebalanceInProgress) || errors.Is(cause, errTopicsChanged) {
		m.handOver(life, g, revoked)
	}
	return cause
}

// checkTopics returns errTopicsChanged when there is something else to share out.
func (m *member) checkTopics(ctx context.Context, g *generation) error {
	topics, err := discovery.Topics(ctx, m.broker, m.sub)
	switch {
	case err != nil:
		return err
	case !slices.Equal(topics, g.topics):
		return errTopicsChanged
	case g.divided != nil:
		topics = g.watched
	case !g.early || len(g.share) > 0:
		return nil
	}
	now, err := m.cluster.Leaders(ctx, topics...)
	if err == nil && !maps.EqualFunc(now, g.divided, func(_, _ string) bool { return true }) {
		return errTopicsChanged
	}
	return err
}

// beat tells the group that we live, until it moves on or can't have heard us for a whole session.
func (m *member) beat(ctx context.Context, g *generation) error {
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
		m.note(ctx, err)
	}
	return nil
}

// handOver stores the finished work while the group still waits for us.
func (m *member) handOver(ctx context.Context, g *generation, revoked []*broker.Lease) {
	if m.sub.Finished == nil {
		return
	}
	limited, cancel := context.WithTimeout(ctx, common.HandoverTimeout)
	defer cancel()
	err := m.committing.Do(limited, func() error {
		next := common.Finished(m.sub, revoked)
		return m.broker.retry(limited, func() error { return logs.CommitLeases(limited, m.cluster, g.Member, next) })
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
			// The generation is read first, so a lease that lives after that is one of its own.
			g = m.current.Load()
			if maps.DeleteFunc(live, func(l *broker.Lease, _ int64) bool { return l.Revoked() }); len(live) == 0 {
				return nil
			}
			return logs.CommitLeases(ctx, m.cluster, g.Member, live)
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

// leave spares the group the wait for our session to end.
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

// outOfGeneration reports whether the group has moved on without us.
func outOfGeneration(err error) bool {
	return errors.Is(err, segmentio.UnknownMemberId) || errors.Is(err, segmentio.IllegalGeneration) ||
		errors.Is(err, segmentio.RebalanceInProgress) || logs.OutOfGroup(err)
}
