package broker

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// A Broker is a connection to a message log. All methods are safe for
// concurrent use, and those with a context return by its deadline.
type Broker interface {
	// Caps says what this backend can do.
	Caps() Caps

	// Produce queues m and returns without waiting; the caller bounds how much
	// it has in flight. Messages for one partition are stored in call order.
	// It takes no context, because withdrawing one message from a queue would
	// fail or reorder its neighbours.
	//
	// The backend retries where that is safe, and calls done exactly once: with
	// nil when m is stored, with ErrOutcomeUnknown when it may be, and with any
	// other error when it isn't. Before a nil, it sets m's Partition and Offset,
	// and Time if that was zero. m is the backend's until then, and no longer.
	// done must not block, and may run before Produce returns. It does for a
	// message over the backend's own size limit.
	//
	// With Caps.Guards, a message never overtakes a failed one of its key. After a
	// failure the partition pauses until the failed message's done has returned. The
	// backend then asks each later message's Route.Guard whether it may be stored.
	// A later message without a Guard fails with ErrEarlierFailed if it has the same
	// key, or has none and names that partition. One exception: messages already in
	// flight with one whose outcome is unknown are stored only if that one is.
	Produce(m *Message, route Route, done func(error))

	// Subscribe opens a reader. Its topics needn't exist yet.
	Subscribe(ctx context.Context, sub Subscription) (Reader, error)

	// Bounds returns the ends of every partition of the topics. A topic that
	// doesn't exist has no entries.
	Bounds(ctx context.Context, topics ...string) (map[Partition]Bounds, error)

	// OffsetsAt returns, for every partition of the topics, the offset of the
	// first message at or after t, or the end if there is none.
	OffsetsAt(ctx context.Context, t time.Time, topics ...string) (Offsets, error)

	// Committed returns what the group has stored for the topics. It waits for
	// the end of a transaction that carries offsets of the group.
	Committed(ctx context.Context, group string, topics ...string) (Offsets, error)

	// Commit stores offsets for a group from outside it. While the group has
	// members it stores nothing, and returns ErrGroupActive.
	Commit(ctx context.Context, group string, offsets Offsets) error

	// Close waits for produced messages until ctx ends, fails the rest, and
	// closes the readers. It is idempotent and leaves no goroutine.
	Close(ctx context.Context) error
}

// UnknownOffset is the offset of a stored message when the backend can't tell it.
const UnknownOffset = -1

// A Topic describes a topic to create.
type Topic struct {
	Name       string
	Partitions int // 0 is the server's default
	Replicas   int // 0 is the server's default
}

// A TopicCreator is a Broker that creates topics on request.
type TopicCreator interface {
	// CreateTopic returns once the topic takes messages. One that already
	// exists is left as it is.
	CreateTopic(ctx context.Context, topic Topic) error
}

// A TopicLister is a Broker that lists its topics, and so can subscribe by pattern.
type TopicLister interface {
	// Topics returns the sorted names of all topics but the server's own.
	Topics(ctx context.Context) ([]string, error)
}

// CreateTopic creates the topic unless it exists. If b is no TopicCreator, the
// error is errors.ErrUnsupported.
func CreateTopic(ctx context.Context, b Broker, topic Topic) error {
	creator, ok := As[TopicCreator](b)
	if !ok {
		return fmt.Errorf("create topic %q: %w", topic.Name, errors.ErrUnsupported)
	}
	return creator.CreateTopic(ctx, topic)
}
