package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/wait"
	"github.com/waybill-go/waybill/kafka/internal/rpc"
)

// membership is the state of a reader that is in a consumer group. franz-go joins and sends heartbeats, and
// calls the reader's onAssigned and onRevoked.
type membership struct {
	// ready is closed once newReader has set the reader's client and fetcher. Callbacks wait for it, because
	// franz-go may call them before its constructor returns.
	ready    chan struct{}
	watching sync.WaitGroup // for every goroutine of the membership
	// committing allows one commit at a time, so that an older one can't overwrite a newer one.
	committing wait.Mutex
	// checkStaticJoin is true until a static member has seen who owns its topics' partitions.
	checkStaticJoin atomic.Bool
	// lostAsMember is whether the group's last error came after a join, rather than in one.
	lostAsMember atomic.Bool
	heartbeats   heartbeatHook

	// mu is held while the fetcher's partitions change.
	mu sync.Mutex
	// assigned is what franz-go holds. The fetcher has the same, or nothing while watchSession has set suspended.
	assigned  map[broker.Partition]bool
	suspended bool
	// stopConfirming ends a running confirmAssignment, whose answer would be out of date, and waits for it.
	stopConfirming func()
}

func (r *reader) groupOptions() []kgo.Opt {
	r.group.committing, r.group.ready = wait.NewMutex(), make(chan struct{})
	r.group.assigned, r.group.heartbeats = map[broker.Partition]bool{}, make(heartbeatHook, 1)
	r.group.stopConfirming = func() {}
	r.group.checkStaticJoin.Store(r.broker.cfg.InstanceID != "" && r.broker.cfg.GroupProtocol == ClassicProtocol)
	opts := append(r.broker.cfg.memberOptions(),
		kgo.ConsumerGroup(r.sub.Group),
		kgo.DisableAutoCommit(),
		kgo.OnPartitionsAssigned(r.onAssigned),
		kgo.OnPartitionsRevoked(r.onRevoked),
		kgo.OnPartitionsLost(r.onLost),
		kgo.WithHooks(r.group.heartbeats),
		// With no offsets, the client fetches nothing itself.
		kgo.AdjustFetchOffsetsFn(func(context.Context, map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
			return nil, nil
		}),
	)
	if r.sub.Pattern == nil {
		return append(opts, kgo.ConsumeTopics(r.sub.Topics...))
	}
	return append(opts, kgo.ConsumeRegex(), kgo.ConsumeTopics(r.sub.Pattern.String()),
		kgo.ConsumeExcludeTopics("^"+regexp.QuoteMeta(rpc.InternalPrefix)))
}

func flatten(byTopic map[string][]int32) (partitions []broker.Partition) {
	for topic, ids := range byTopic {
		for _, id := range ids {
			partitions = append(partitions, broker.Partition{Topic: topic, ID: id})
		}
	}
	return partitions
}

// onAssigned is called after every rebalance, also when it adds no partition. With the consumer protocol, it
// is called on joining and when this member's partitions change.
func (r *reader) onAssigned(ctx context.Context, _ *kgo.Client, added map[string][]int32) {
	<-r.group.ready
	r.group.mu.Lock()
	defer r.group.mu.Unlock()
	for _, p := range flatten(added) {
		r.group.assigned[p] = true
	}
	if !r.group.suspended {
		r.assign(ctx)
	}
}

func (r *reader) onLost(_ context.Context, client *kgo.Client, lost map[string][]int32) {
	_, generation := client.GroupMetadata()
	r.group.lostAsMember.Store(generation > 0)
	r.revoke(lost)
}

// onRevoked commits the finished work of the revoked partitions, while the rebalance still waits for this
// member.
func (r *reader) onRevoked(ctx context.Context, _ *kgo.Client, revoked map[string][]int32) {
	leases := r.revoke(revoked)
	if len(leases) == 0 || r.sub.Finished == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, rpc.LastCommitTimeout)
	defer cancel()
	err := r.group.committing.Do(ctx, func() error {
		return rpc.CommitLeases(ctx, transport{r.client}, r.member(), rpc.FinishedOffsets(r.sub, leases))
	})
	if err != nil && !errors.Is(err, broker.ErrRevoked) {
		r.broker.cfg.Logger.Warn("kafka: no last commit before the rebalance; the next owner repeats some messages",
			"group", r.sub.Group, "error", err)
	}
}

func (r *reader) revoke(byTopic map[string][]int32) []*broker.Lease {
	<-r.group.ready
	r.group.mu.Lock()
	defer r.group.mu.Unlock()
	partitions := flatten(byTopic)
	for _, p := range partitions {
		delete(r.group.assigned, p)
	}
	r.group.stopConfirming()
	return r.fetcher.Revoke(partitions)
}

func (r *reader) member() rpc.Member {
	id, generation := r.client.GroupMetadata()
	return rpc.Member{Group: r.sub.Group, ID: id, Generation: generation}
}

// OffsetsExpireByCommit tells package consumer that an offset's retention runs from its last commit. In a
// classic group it runs from when the last member left.
func (r *reader) OffsetsExpireByCommit() bool {
	return r.sub.Group != "" && r.broker.cfg.GroupProtocol == ConsumerProtocol
}

// Commit implements broker.Reader. It sends the request itself, because franz-go's commit would use whatever
// generation is current by then, even for a partition that another member has had meanwhile.
func (r *reader) Commit(ctx context.Context, next map[*broker.Lease]int64) error {
	if r.sub.Group == "" {
		return errors.New("commit: the reader is in no group")
	}
	live := maps.Clone(next)
	for try := 0; ; try++ {
		err := r.group.committing.Do(ctx, func() error {
			// Read the generation before checking the leases. A lease that is still valid afterwards was ours
			// in that generation, and the server refuses the request in any later one.
			member := r.member()
			maps.DeleteFunc(live, func(l *broker.Lease, _ int64) bool { return l.Revoked() })
			return rpc.CommitLeases(ctx, transport{r.client}, member, live)
		})
		if rpc.OutOfGroup(err) {
			// A rebalance is running. After it the leases are either still valid or revoked, so try again.
			err = wait.Sleep(ctx, rpc.Backoff(try))
			if err == nil {
				continue
			}
		}
		if err == nil && len(live) < len(next) {
			err = broker.ErrRevoked
		}
		if err != nil {
			return fmt.Errorf("commit for group %q: %w", r.sub.Group, err)
		}
		return nil
	}
}
