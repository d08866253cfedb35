package kafka

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/kafka/internal/rpc"
)

// classify wraps a franz-go error in the matching error of package broker, such as broker.ErrAuth.
func classify(err error) error {
	if kind := kindOf(err); kind != nil && !errors.Is(err, kind) {
		return fmt.Errorf("%w: %w", kind, err)
	}
	return err
}

// kindOf returns the error of package broker that matches err, or nil if none does.
func kindOf(err error) error {
	var network *net.OpError
	errors.As(err, &network)
	switch {
	case err == nil:
		return nil
	case isAny(err, kgo.ErrClientClosed):
		return broker.ErrClosed
	case isAny(err, broker.ErrAuth, kerr.SaslAuthenticationFailed, kerr.UnsupportedSaslMechanism, kerr.IllegalSaslState,
		kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed, kerr.ClusterAuthorizationFailed,
		kerr.TransactionalIDAuthorizationFailed),
		rpc.CertificateRefused(err):
		return broker.ErrAuth
	case isAny(err, kerr.UnknownTopicOrPartition, kerr.UnknownTopicID):
		return broker.ErrUnknownTopic
	case isAny(err, kerr.MessageTooLarge, kerr.RecordListTooLarge):
		return broker.ErrTooLarge
	case network != nil, isAny(err, broker.ErrUnavailable, kgo.ErrRecordTimeout, io.EOF):
		return broker.ErrUnavailable
	case isAny(err, context.Canceled, context.DeadlineExceeded):
		return nil
	case kerr.IsRetriable(err), kgo.IsRetryableBrokerErr(err):
		return broker.ErrUnavailable
	}
	return nil
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}
