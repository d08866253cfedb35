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

// A waitSpec is what one call of Await is looking for. The waitGuard compares them, to tell
// a repeat of the same wait from a different wait.
type waitSpec struct {
	matcher matchers.Matcher
	args    json.RawMessage

	// matcherID and argsID are digests of the matcher's description and of args.
	matcherID, argsID string
	// fullyDescribed is false for a closure, since its description leaves out what it has
	// captured. Two closures count as the same wait if the second also matches a sample:
	// a message that the first has matched.
	fullyDescribed  bool
	replacesMatcher bool // Config.ReplaceMatcher
}

func newWaitSpec(m matchers.Matcher, args json.RawMessage, replacesMatcher bool) *waitSpec {
	text, complete := matchers.Describe(m)
	return &waitSpec{m, args, digest(text), digest(string(args)), complete, replacesMatcher}
}

// hasIDs reports whether the digests in a group's metadata agree with spec.
func (spec *waitSpec) hasIDs(matcherID, argsID string) bool {
	return argsID == spec.argsID && (matcherID == spec.matcherID || spec.replacesMatcher)
}

// idsSuffice reports whether hasIDs alone proves that a wait is the same, without a sample.
func (spec *waitSpec) idsSuffice() bool { return spec.fullyDescribed || spec.replacesMatcher }

// isBareClosure reports whether spec is a closure without arguments. Until it has a match,
// nothing tells it from another one.
func (spec *waitSpec) isBareClosure() bool { return !spec.idsSuffice() && len(spec.args) == 0 }

// sameMatcherValue reports whether the caller has passed the same matcher again. That is ==,
// except that == panics on a matcher that is or holds a slice, as matchers.All does.
func (spec *waitSpec) sameMatcherValue(other *waitSpec) bool {
	if reflect.ValueOf(spec.matcher).Comparable() {
		return spec.matcher == other.matcher
	}
	return reflect.DeepEqual(spec.matcher, other.matcher)
}

func (spec *waitSpec) matches(ctx context.Context, m broker.Message) (bool, error) {
	hits, err := spec.matcher.Match(ctx, matchers.Request{Messages: []broker.Message{m}, Args: spec.args})
	return len(hits) > 0 && hits[0].Err == nil, err
}

// sampleRef identifies a message in offset metadata, as "topic.partition.offset.content".
// The topic and the content are digests.
func sampleRef(m *broker.Message) string {
	return fmt.Sprintf("%s.%d.%d.%s", digest(m.Topic), m.Partition, m.Offset, digest(string(m.Key)+string(m.Value)))
}

// readSample fetches the message that a sampleRef identifies. It returns nil if that is gone.
func (c *Consumer) readSample(ctx context.Context, ref string) (*broker.Message, error) {
	var (
		partition int32
		offset    int64
	)
	topicID, place, _ := strings.Cut(ref, ".")
	topics := c.bounds.topics()
	i := slices.IndexFunc(topics, func(topic string) bool { return digest(topic) == topicID })
	if n, _ := fmt.Sscanf(place, "%d.%d.", &partition, &offset); n < 2 || i < 0 {
		return nil, nil
	}
	var found *broker.Message
	err := Once(ctx, c.broker, Config{
		Topics: topics[i : i+1], Partition: &partition, Registry: c.cfg.Registry, Logger: c.cfg.Logger, Batch: Limits{MaxMessages: 1, Timeout: new(time.Duration(0))},
		From: fromBounds(func(b broker.Bounds) int64 { return min(max(offset, b.First), b.End) }),
	}, func(_ context.Context, batch *Batch) error {
		if len(batch.Messages) > 0 && sampleRef(&batch.Messages[0]) == ref {
			found = &batch.Messages[0]
		}
		return nil
	})
	if errors.Is(err, broker.ErrUnknownPartition) {
		err = nil
	}
	return found, err
}
