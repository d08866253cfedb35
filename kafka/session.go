package kafka

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// assumedSession stands for the consumer protocol's session time-out, which the server doesn't tell its members.
// It is Kafka's default, and by default also the least that a group can be given.
const assumedSession = 45 * time.Second

// A heartbeatHook is signalled when a heartbeat of the consumer protocol gets an answer.
type heartbeatHook chan struct{}

// OnBrokerRead implements kgo.HookBrokerRead.
func (h heartbeatHook) OnBrokerRead(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, err error) {
	if key == kmsg.ConsumerGroupHeartbeat.Int16() && err == nil {
		select {
		case h <- struct{}{}:
		default:
		}
	}
}

// watchSession takes the fetcher's partitions away while the coordinator has been silent for a session. With
// the consumer protocol franz-go keeps them until it is told otherwise, so a member that still reaches their
// leaders would go on reading beside their new owners.
func (r *reader) watchSession(ctx context.Context) {
	for suspended := false; ; {
		select {
		case <-ctx.Done():
			return
		case <-r.group.heartbeats:
			if suspended {
				r.setSuspended(ctx, false) // if the answer is that the session is over, onLost follows at once
			}
			suspended = false
		case <-time.After(r.broker.session):
			r.setSuspended(ctx, true)
			suspended = true
		}
	}
}

func (r *reader) setSuspended(ctx context.Context, suspended bool) {
	r.group.mu.Lock()
	defer r.group.mu.Unlock()
	r.group.suspended = suspended
	if !suspended {
		r.assign(ctx)
		return
	}
	r.group.stopConfirming()
	r.fetcher.Revoke(slices.Collect(maps.Keys(r.group.assigned)))
}
