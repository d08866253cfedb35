package rpc

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/wait"
)

// CodeError turns a reply's error code into an error, wrapped in the matching error of package broker.
func CodeError(code int16) error {
	err := kerr.ErrorForCode(code)
	switch code {
	case kerr.TopicAuthorizationFailed.Code, kerr.GroupAuthorizationFailed.Code, kerr.ClusterAuthorizationFailed.Code:
		return fmt.Errorf("%w: %w", broker.ErrAuth, err)
	}
	// That includes "unknown topic". Describe handles it first, and other requests name only topics that
	// metadata has shown, so there it means that the server is out of date.
	if kerr.IsRetriable(err) {
		return fmt.Errorf("%w: %w", broker.ErrUnavailable, err)
	}
	return err
}

// FromServer reports whether err came from a server, rather than from failing to reach one.
func FromServer(err error) bool {
	var (
		franz   *kerr.Error
		kafkaGo interface{ Title() string } // matches kafka-go's Error without importing it
	)
	return errors.As(err, &franz) || errors.As(err, &kafkaGo)
}

// CertificateRefused reports whether we refused the server's certificate, or the server refused ours.
// crypto/tls has no exported type for an alert that it receives, only a net.OpError with this Op.
func CertificateRefused(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	network, _ := errors.AsType[*net.OpError](err)
	return untrusted || network != nil && network.Op == "remote error"
}

// WorseError picks one of two errors, either of which may be nil. It prefers a permanent error to
// ErrUnavailable, and otherwise the first.
func WorseError(a, b error) error {
	if a == nil || b != nil && errors.Is(a, broker.ErrUnavailable) && !errors.Is(b, broker.ErrUnavailable) {
		return b
	}
	return a
}

// Backoff returns the pause before a retry, with jitter. It grows only to about a second, so that work resumes
// soon after a server's restart.
func Backoff(failures int) time.Duration {
	d := 25 * time.Millisecond << min(failures, 5)
	return d + rand.N(d/2)
}

// RetryTimeout is how long a server may take to elect a leader, load a group or replicate.
const RetryTimeout = 30 * time.Second

// Retry repeats step while it fails with broker.ErrUnavailable: for up to RetryTimeout while a server answers,
// but only a few times in a row if none does. A group's offsets that are in an open transaction are waited
// for until ctx ends, since that transaction has its own time-out. step must be safe to repeat.
func Retry(ctx context.Context, backoff time.Duration, step func() error) error {
	return retry(ctx, backoff, func() (bool, error) {
		err := step()
		return FromServer(err), err
	})
}

func retry(ctx context.Context, backoff time.Duration, step func() (answered bool, err error)) error {
	const maxUnanswered = 4
	unanswered := 0 // tries in a row
	for try, start := 0, time.Now(); ; try++ {
		answered, err := step()
		unanswered++
		if answered {
			unanswered = 0
		}
		pause, inOpenTransaction := max(Backoff(try), backoff), errors.Is(err, kerr.UnstableOffsetCommit)
		if inOpenTransaction {
			pause = min(time.Millisecond<<min(try, 8), pause) // a transaction mostly ends in a millisecond or two
		}
		switch {
		case !errors.Is(err, broker.ErrUnavailable),
			unanswered >= maxUnanswered,
			time.Since(start) > RetryTimeout && !inOpenTransaction:
			return err
		case wait.Sleep(ctx, pause) != nil:
			return fmt.Errorf("%w: %w", ctx.Err(), err)
		}
	}
}

// withLeaders retries step, each time with fresh metadata for the topics. As long as the cluster answers for
// metadata, it waits for a dead leader to be replaced.
func (c *Client) withLeaders(ctx context.Context, topics []string, step func(Leaders) error) error {
	return retry(ctx, c.backoff, func() (bool, error) {
		leaders, err := Describe(ctx, c.transport, topics)
		if err != nil {
			return FromServer(err), err
		}
		return true, step(leaders)
	})
}
