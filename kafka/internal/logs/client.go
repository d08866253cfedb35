// Package logs asks a Kafka cluster about its partitions and its groups'
// positions. Both backends use it, each over its own connections.
package logs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/wait"
	"github.com/waybill-go/waybill/kafka/internal/common"
)

// A Transport carries requests. It wraps its failures in the contract's errors.
type Transport interface {
	// Metadata asks any server.
	Metadata(ctx context.Context, request *kmsg.MetadataRequest) (*kmsg.MetadataResponse, error)
	// ToNode asks a server that Metadata has named, once.
	ToNode(ctx context.Context, node int32, request kmsg.Request) (kmsg.Response, error)
	// ToGroup asks the group's coordinator, and returns what read makes of the reply.
	ToGroup(ctx context.Context, group string, request kmsg.Request, read func(kmsg.Response) error) error
}

// LastVersion returns the last version in which the request can be sent. The later ones need topic ids.
func LastVersion(request kmsg.Request) int16 {
	switch r := request.(type) {
	case *kmsg.FetchRequest:
		if slices.ContainsFunc(r.Topics, func(t kmsg.FetchRequestTopic) bool { return t.TopicID == [16]byte{} }) {
			return 12
		}
	case *kmsg.OffsetCommitRequest:
		if slices.ContainsFunc(r.Topics, func(t kmsg.OffsetCommitRequestTopic) bool { return t.TopicID == [16]byte{} }) {
			return 9
		}
	}
	return request.MaxVersion()
}

// A Client has the methods of broker.Broker and broker.Locator that deal with offsets.
type Client struct {
	transport Transport
	backoff   time.Duration
}

// New returns a Client that pauses for at least backoff before it tries again.
func New(transport Transport, backoff time.Duration) *Client { return &Client{transport, backoff} }

// Code turns a reply's error code into an error, wrapped in the contract's error for its kind.
func Code(code int16) error {
	err := kerr.ErrorForCode(code)
	switch code {
	case kerr.TopicAuthorizationFailed.Code, kerr.GroupAuthorizationFailed.Code, kerr.ClusterAuthorizationFailed.Code:
		return fmt.Errorf("%w: %w", broker.ErrAuth, err)
	}
	// That includes "unknown topic": requests name only what metadata has shown.
	if kerr.IsRetriable(err) {
		return fmt.Errorf("%w: %w", broker.ErrUnavailable, err)
	}
	return err
}

// Answered reports whether err came from a server, rather than from failing to reach one.
func Answered(err error) bool {
	var (
		franz     *kerr.Error
		segmentio interface{ Title() string }
	)
	return errors.As(err, &franz) || errors.As(err, &segmentio)
}

// ServerPatience is how long a server may take to elect a leader, load a group or replicate.
const ServerPatience = 30 * time.Second

// Retry repeats a step that is safe to repeat: patiently while a server says
// "not yet", but only a few times if none answers.
func Retry(ctx context.Context, backoff time.Duration, step func() error) error {
	return retry(ctx, backoff, func() (bool, error) {
		err := step()
		return Answered(err), err
	})
}

func retry(ctx context.Context, backoff time.Duration, step func() (answered bool, err error)) error {
	const unansweredTries = 3
	for try, start := 0, time.Now(); ; try++ {
		answered, err := step()
		pause, unstable := max(common.Backoff(try), backoff), errors.Is(err, kerr.UnstableOffsetCommit)
		if unstable {
			pause = min(time.Millisecond<<min(try, 8), pause) // a transaction mostly ends in a millisecond or two
		}
		switch {
		case !errors.Is(err, broker.ErrUnavailable),
			try >= unansweredTries && !answered,
			time.Since(start) > ServerPatience && !unstable:
			return err
		case wait.Sleep(ctx, pause) != nil:
			return fmt.Errorf("%w: %w", ctx.Err(), err)
		}
	}
}

// withLayout retries step, each time with the topics' partitions as they are then.
// While the cluster answers, it waits for a dead leader to be replaced.
func (c *Client) withLayout(ctx context.Context, topics []string, step func(Layout) error) error {
	return retry(ctx, c.backoff, func() (bool, error) {
		layout, err := Describe(ctx, c.transport, topics)
		if err != nil {
			return Answered(err), err
		}
		return true, step(layout)
	})
}
