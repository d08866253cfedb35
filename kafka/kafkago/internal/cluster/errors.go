package cluster

import (
	"errors"
	"fmt"

	segmentio "github.com/segmentio/kafka-go"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/kafka/internal/rpc"
)

// ErrNoReply marks the failure of a request that the server may have carried out.
var ErrNoReply = errors.New("no reply")

var (
	errTimeout  = errors.New("the server didn't answer in time")
	errNotKafka = errors.New("the answer isn't Kafka's: check the port, and whether it needs TLS")
)

// A handshakeError is the failure to set up a connection. It hides an ErrNoReply in its cause, because that is
// about the handshake: the caller's own request wasn't written.
type handshakeError struct{ cause error }

func (e handshakeError) Error() string      { return e.cause.Error() }
func (e handshakeError) As(target any) bool { return errors.As(e.cause, target) }
func (e handshakeError) Is(target error) bool {
	return target != ErrNoReply && errors.Is(e.cause, target)
}

// CodeError turns a reply's error code into a kafka-go Error, wrapped in the matching error of package broker.
func CodeError(code int16) error {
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
	case errors.Is(err, broker.ErrAuth), rpc.CertificateRefused(err):
		return broker.ErrAuth
	case errors.Is(err, errors.ErrUnsupported):
		return errors.ErrUnsupported
	}
	return broker.ErrUnavailable
}

// CodeErrorWithMessage is CodeError with the server's message, if it gave one.
func CodeErrorWithMessage(code int16, message *string) error {
	if code == 0 || message == nil || *message == "" {
		return CodeError(code)
	}
	return fmt.Errorf("%w: %q", CodeError(code), *message)
}
