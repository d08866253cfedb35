package cluster

import (
	"context"
	"fmt"
	"time"

	"github.com/segmentio/kafka-go/protocol"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/waybill-go/waybill/internal/wait"
)

// A throttleKey is one kind of request to one server. Only that kind waits out a throttle time, so that a
// quota on sending doesn't stop a member's heartbeats.
//
// A server answers a client that is over its quota at once, names a throttle time, and doesn't read from that
// connection until then. A request written there would time out with its outcome unknown, and one on a new
// connection would only lengthen the next throttle time.
type throttleKey struct {
	address string
	key     protocol.ApiKey
}

// throttleTime is 0 for the old versions, in which the server has held the reply back instead.
func throttleTime(reply kmsg.Response) time.Duration {
	if r, ok := reply.(kmsg.ThrottleResponse); ok {
		if millis, afterReply := r.Throttle(); afterReply {
			return time.Duration(millis) * time.Millisecond
		}
	}
	return 0
}

func (c *Cluster) awaitThrottle(ctx context.Context, what throttleKey) error {
	for {
		c.mu.Lock()
		left := time.Until(c.throttles[what])
		c.mu.Unlock()
		if left <= 0 {
			return nil
		}
		if err := c.sleep(ctx, left); err != nil {
			return fmt.Errorf("the server throttles this client for exceeding a quota: %w", err)
		}
	}
}

func (c *Cluster) sleep(ctx context.Context, d time.Duration) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.ctx, cancel)()
	return wait.Sleep(ctx, d)
}
