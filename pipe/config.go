package pipe

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/internal/fetcher"
	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/transforms"
)

// Config is the settings of a Pipe. Topic, and the Consumer's Group and Topics or Pattern, are required.
type Config struct {
	// Consumer says what to read. The pipe chooses Commit and Batch itself, and its
	// CommitInterval defaults to 1 s. The pipe logs to its Logger.
	Consumer consumer.Config

	// Matcher, if set, picks the messages to pass on. If it fails on one, that isn't retried.
	Matcher     matchers.Matcher
	MatcherArgs any
	// Transform, if set, makes the outputs of each message. Otherwise the pipe copies.
	Transform     transforms.Transform
	TransformArgs any
	// TransformTimeout ends the context of a call that hangs, which fails its message's attempt. Default 30 s.
	TransformTimeout time.Duration

	// Topic takes the outputs that name none. OtherTopics are the only others that an output may name. All must exist.
	Topic       string
	OtherTopics []string
	// Hash maps keys to partitions, as a sender's does.
	Hash broker.KeyHash
	// Encoder and KeyEncoder, if set, encode the outputs, as a sender's do. They get what is copied from an
	// input with a schema decoded. A refusal fails the message, and the pipe waits out broker.ErrUnavailable.
	Encoder, KeyEncoder sender.Encoder

	// These are as in consumer.Trigger. DeadLetterTopic is on the broker that is read. Without
	// one, a message that has failed for good stops the pipe with an [*Error].
	Retry           consumer.Retry
	DeadLetterTopic string
	DrainTimeout    time.Duration

	// TransactionalID names this replica, as sender.TxConfig.ID does. With one that is the same after each
	// restart, a crash doesn't keep readers waiting for TransactionTimeout. Default: the group, and a random ending.
	TransactionalID string
	// TransactionTimeout is how long a transaction may stay open. No transform runs inside one. Default 10 s.
	TransactionTimeout time.Duration
	// AtLeastOnce does without transactions, for a cluster that doesn't allow them.
	AtLeastOnce bool
}

func (c Config) withDefaults() (Config, error) {
	c.Consumer.CommitInterval = cmp.Or(c.Consumer.CommitInterval, time.Second)
	c.Consumer.MaxBufferedBytes = cmp.Or(c.Consumer.MaxBufferedBytes, broker.DefaultMaxBufferedBytes)
	c.Consumer.Logger = cmp.Or(c.Consumer.Logger, slog.Default())
	c.Consumer.Batch = consumer.Limits{}
	c.OtherTopics = slices.Clone(c.OtherTopics)
	c.TransactionalID = cmp.Or(c.TransactionalID, c.Consumer.Group+"-"+rand.Text())
	c.TransformTimeout = cmp.Or(c.TransformTimeout, 30*time.Second)
	c.TransactionTimeout = cmp.Or(c.TransactionTimeout, 10*time.Second)
	switch {
	case c.Consumer.Group == "":
		return c, errors.New("no group, in which to keep how far it has got")
	case c.Consumer.Partition != nil:
		return c, errors.New("a chosen partition is read outside the group, where nothing keeps two replicas from both sending it")
	case slices.Contains(c.targets(), ""):
		return c, errors.New("no topic to send to")
	case c.TransformTimeout < 0:
		return c, errors.New("the transform's time-out is negative")
	case c.Transform == nil && c.TransformArgs != nil:
		return c, errors.New("arguments are given, but no transform")
	case c.Transform == nil && len(c.OtherTopics) > 0:
		return c, errors.New("other topics are allowed, but there is no transform to name them")
	}
	return c, c.Hash.Check()
}

// targets returns the topics that an output may name.
func (c Config) targets() []string { return append([]string{c.Topic}, c.OtherTopics...) }

// checkLoop refuses a pipe that reads what it writes, or mixes outputs with dead letters.
// isShared says whether a topic to send to is also the one of that name on the broker that is read.
func (c Config) checkLoop(isShared func(topic string) bool) error {
	pattern, err := fetcher.CompilePattern(c.Consumer.Pattern)
	if err != nil {
		return err
	}
	for _, topic := range c.targets() {
		if (slices.Contains(c.Consumer.Topics, topic) || pattern != nil && pattern.MatchString(topic)) && isShared(topic) {
			return fmt.Errorf("topic %q is both read and written, so its messages would go round for ever", topic)
		}
		if topic == c.DeadLetterTopic && isShared(topic) {
			return fmt.Errorf("topic %q would get both outputs and dead letters", topic)
		}
	}
	return nil
}
