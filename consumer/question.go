package consumer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/matchers"
)

// A question is a wait's matcher and arguments.
type question struct {
	matcher matchers.Matcher
	args    json.RawMessage

	matcherID, argsID string
	// complete is false for a closure, whose name doesn't say what it has captured.
	// Two of those are told apart by a witness: a message that the first has matched.
	complete bool
	replaces bool // any earlier matcher is an older version of this one
}

func newQuestion(m matchers.Matcher, args json.RawMessage, replaces bool) *question {
	text, complete := matchers.Describe(m)
	return &question{m, args, digest(text), digest(string(args)), complete, replaces}
}

// fits reports whether the digests are q's.
func (q *question) fits(matcherID, argsID string) bool {
	return argsID == q.argsID && (matcherID == q.matcherID || q.replaces)
}

// certain reports whether fitting digests are proof enough.
func (q *question) certain() bool { return q.complete || q.replaces }

// anonymous reports whether what q waits for lies only in what a closure has captured.
func (q *question) anonymous() bool { return !q.certain() && len(q.args) == 0 }

// sameValue reports whether q has the very matcher of p.
func (q *question) sameValue(p *question) bool {
	if reflect.ValueOf(q.matcher).Comparable() {
		return q.matcher == p.matcher
	}
	return reflect.DeepEqual(q.matcher, p.matcher) // such as All, which is a slice
}

func (q *question) matches(ctx context.Context, m broker.Message) (bool, error) {
	hits, err := q.matcher.Match(ctx, matchers.Request{Messages: []broker.Message{m}, Args: q.args})
	return len(hits) > 0 && hits[0].Err == nil, err
}

// witnessOf names a message in a note, as "topic.partition.offset.content".
func witnessOf(m *broker.Message) string {
	return fmt.Sprintf("%s.%d.%d.%s", digest(m.Topic), m.Partition, m.Offset, digest(string(m.Key)+string(m.Value)))
}

// readWitness returns the message that a note names, or nil if it is no longer there.
func (c *Consumer) readWitness(ctx context.Context, witness string) (*broker.Message, error) {
	var (
		partition int32
		offset    int64
	)
	topicID, place, _ := strings.Cut(witness, ".")
	topics := c.bounds.topics()
	i := slices.IndexFunc(topics, func(topic string) bool { return digest(topic) == topicID })
	if n, _ := fmt.Sscanf(place, "%d.%d.", &partition, &offset); n < 2 || i < 0 {
		return nil, nil
	}
	var found *broker.Message
	err := Once(ctx, c.broker, Config{
		Topics: topics[i : i+1], Partition: &partition, Logger: c.cfg.Logger, Batch: Limits{MaxMessages: 1, Timeout: new(time.Duration(0))},
		From: fromBounds(func(b broker.Bounds) int64 { return min(max(offset, b.First), b.End) }),
	}, func(_ context.Context, batch *Batch) error {
		if len(batch.Messages) > 0 && witnessOf(&batch.Messages[0]) == witness {
			found = &batch.Messages[0]
		}
		return nil
	})
	if errors.Is(err, broker.ErrUnknownPartition) {
		err = nil
	}
	return found, err
}
