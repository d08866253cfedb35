package kafka

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/kafka/internal/rpc"
)

// watchGroup passes the group's errors on to Fetch, until the client is closed. franz-go reports them only in
// polls, so this polls although the client fetches nothing.
func (r *reader) watchGroup() {
	for {
		for _, failure := range r.client.PollFetches(context.Background()).Errors() {
			if isAny(failure.Err, kgo.ErrClientClosed) {
				return
			}
			final, err := r.explainGroupError(failure.Err)
			if err == nil {
				continue
			}
			err = fmt.Errorf("read as group %q: %w", r.sub.Group, err)
			if final {
				r.fetcher.Stop(err)
				r.client.abort()
				return
			}
			r.fetcher.Fail(err)
		}
	}
}

// explainGroupError returns what the caller is to hear of err, if anything, and whether the reader must stop.
func (r *reader) explainGroupError(err error) (final bool, _ error) {
	cfg := r.broker.cfg
	_, ofSession := errors.AsType[*kgo.ErrGroupSession](err)
	switch {
	// With the consumer protocol a member makes up its own id. It has none only if franz-go has turned to the classic one.
	case cfg.GroupProtocol == ConsumerProtocol && ofSession && r.member().ID == "":
		return true, fmt.Errorf("%w: the server lacks the group protocol consumer, which needs Kafka 4 with the feature group.version=1; "+
			"or set group_protocol (group.protocol) to classic", errors.ErrUnsupported)
	case isAny(err, kerr.FencedInstanceID): // joining again would only fence the other member in turn
		return true, fmt.Errorf("another member has its instance id %q; give each its own instance_id (group.instance.id): %w", cfg.InstanceID, err)
	case isAny(err, kerr.UnreleasedInstanceID):
		return false, fmt.Errorf("%w: a member has its instance id %q; if that has died, this one joins once its session is over, "+
			"and if not, give each its own instance_id (group.instance.id): %w", broker.ErrUnavailable, cfg.InstanceID, err)
	case isAny(err, kerr.InconsistentGroupProtocol):
		return false, fmt.Errorf("its members don't offer the assignor %s; set assignor (partition.assignment.strategy) to theirs, which for "+
			"librdkafka is range by default, or if theirs is the consumer protocol, set group_protocol (group.protocol): %w", cfg.Assignor, err)
	case isAny(err, kerr.GroupIDNotFound) && r.group.lostAsMember.Load():
		return false, nil // the session ran out, and the group has since turned classic or been deleted; franz-go joins again
	case isAny(err, kerr.GroupIDNotFound) && cfg.GroupProtocol == ConsumerProtocol:
		return false, fmt.Errorf("the server won't convert it to the consumer protocol; stop its members first, "+
			"or set group_protocol (group.protocol) to classic: %w", err)
	case isAny(err, kerr.UnknownServerError) && cfg.GroupProtocol == ConsumerProtocol:
		// Kafka 4.4 answers so while it can't yet convert a classic group, in that group's first rebalance.
		return false, fmt.Errorf("%w: %w", broker.ErrUnavailable, err)
	case isAny(err, context.Canceled, context.DeadlineExceeded, kerr.UnknownTopicOrPartition, kerr.UnknownTopicID),
		rpc.OutOfGroup(err): // the caller sees these as revoked leases
		return false, nil
	}
	return false, classify(err)
}
