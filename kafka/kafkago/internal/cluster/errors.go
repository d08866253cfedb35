package cluster

import (
	"errors"
	"fmt"

	segmentio "github.com/segmentio/kafka-go"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/kafka/internal/common"
)

// ErrNoReply marks the failure of a request that the server may have carried out.
var ErrNoReply = errors.New("no reply")

var (
	errSilent   = errors.New("the server is silent")
	errNotKafka = errors.New("the answer isn't Kafka's: check the port, and whether it needs TLS")
)

// A greetingError is never ErrNoReply: the caller's request wasn't written.
type greetingError struct{ cause error }

func (e greetingError) Error() string      { return e.cause.Error() }
func (e greetingError) As(target any) bool { return errors.As(e.cause, target) }
func (e greetingError) Is(target error) bool {
	return target != ErrNoReply && errors.Is(e.cause, target)
}

// Code turns a reply's error code into a kafka-go Error, wrapped in the contract's error for its kind.
func Code(code int16) error {
	if code == 0 {
		return nil
	}
	err := segmentio.Error(code)
	if kind := kindOfCode(err); kind != nil {
		return fmt.Errorf("%w: %w", kind, err)
	}
	return err
}

func kindOfCode(code segmentio.Error) error {
	switch code {
	case segmentio.SASLAuthenticationFailed, segmentio.UnsupportedSASLMechanism, segmentio.IllegalSASLState,
		segmentio.TopicAuthorizationFailed, segmentio.GroupAuthorizationFailed, segmentio.ClusterAuthorizationFailed:
		return broker.ErrAuth
	case segmentio.MessageSizeTooLarge, segmentio.RecordListTooLarge:
		return broker.ErrTooLarge
	case segmentio.InvalidMessage: // kafka-go calls it temporary, but the same bytes fail again
		return nil
	case segmentio.ReplicaNotAvailable, segmentio.BrokerNotAvailable:
		return broker.ErrUnavailable
	}
	// That includes "unknown topic": requests go only to a server that metadata named as the leader.
	if code.Temporary() {
		return broker.ErrUnavailable
	}
	return nil
}

// kindOfFailure classifies a connection's failure.
func kindOfFailure(err error) error {
	switch {
	case errors.Is(err, broker.ErrAuth), common.CertificateRefused(err):
		return broker.ErrAuth
	case errors.Is(err, errors.ErrUnsupported):
		return errors.ErrUnsupported
	}
	return broker.ErrUnavailable
}

// Explained is Code with the server's own words, if it gave any.
func Explained(code int16, message *string) error {
	if code == 0 || message == nil || *message == "" {
		return Code(code)
	}
	return fmt.Errorf("%w: %q", Code(code), *message)
}
