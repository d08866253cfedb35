// Package common has what the two Kafka backends do alike, whatever their client.
package common

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/wait"
)

const (
	// InternalPrefix starts the names of the server's own topics.
	InternalPrefix = "__"
	// HandoverTimeout bounds the last commit for partitions that are given up.
	HandoverTimeout = 5 * time.Second
	// LeaveTimeout bounds the goodbye to a group.
	LeaveTimeout = 10 * time.Second
)

// Backoff stays near a second at most, so that work resumes soon after a restart.
func Backoff(failures int) time.Duration {
	d := 25 * time.Millisecond << min(failures, 5)
	return d + rand.N(d/2)
}

// Millis rounds t up to Kafka's milliseconds. Negative times mean other things to it.
func Millis(t time.Time) int64 {
	return max(t.Add(time.Millisecond-1).UnixMilli(), 0)
}

// UserTopics removes the server's own topics from names.
func UserTopics(names []string) []string {
	return slices.DeleteFunc(names, func(name string) bool { return strings.HasPrefix(name, InternalPrefix) })
}

// AwaitTopic returns once a new topic takes messages. The controller answers
// before the brokers know the topic and lead its partitions.
func AwaitTopic(ctx context.Context, b broker.Broker, topic string) error {
	for try := 0; ; try++ {
		bounds, err := b.Bounds(ctx, topic)
		if len(bounds) > 0 {
			return nil
		}
		if err == nil || errors.Is(err, broker.ErrUnavailable) {
			err = wait.Sleep(ctx, Backoff(try))
		}
		if err != nil {
			return err
		}
	}
}

// Finished asks for the last offsets of leases that are handed over.
func Finished(sub broker.Subscription, leases []*broker.Lease) map[*broker.Lease]int64 {
	next := map[*broker.Lease]int64{}
	for _, l := range leases {
		if offset, ok := sub.Finished(l); ok {
			next[l] = offset
		}
	}
	return next
}
