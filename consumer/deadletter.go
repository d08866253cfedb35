package consumer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/discovery"
	"github.com/waybill-go/waybill/sender"
)

const (
	// deadLetterHeader is the one header that a dead letter gains. It comes last.
	deadLetterHeader  = "waybill-dead-letter"
	deadLetterVersion = 1
	maxReasonLength   = 1000
)

// A DeadLetter is a message that a trigger gave up on.
type DeadLetter struct {
	// Original is the message as it was read, with its own topic, offset and time.
	Original broker.Message
	Group    string
	Attempts int
	// Reason is the error's text, cut to 1,000 characters.
	Reason string
}

// deadLetterInfo is the JSON in the dead-letter header. docs/consuming.md specifies it.
type deadLetterInfo struct {
	Version   int       `json:"version"`
	Topic     string    `json:"topic"`
	Partition int32     `json:"partition"`
	Offset    int64     `json:"offset"`
	Timestamp time.Time `json:"timestamp"`
	Group     string    `json:"group"`
	Attempts  int       `json:"attempts"`
	Reason    string    `json:"reason"`
}

// ParseDeadLetter unpacks a message read from a dead-letter topic.
func ParseDeadLetter(m broker.Message) (DeadLetter, error) {
	// A message that was dead-lettered twice has two such headers, and the last is the newest.
	i := len(m.Headers) - 1
	for i >= 0 && m.Headers[i].Key != deadLetterHeader {
		i--
	}
	if i < 0 {
		return DeadLetter{}, fmt.Errorf("%s is no dead letter: it has no %s header", m.Place(), deadLetterHeader)
	}
	var o deadLetterInfo
	if err := json.Unmarshal(m.Headers[i].Value, &o); err != nil {
		return DeadLetter{}, fmt.Errorf("dead letter %s: %w", m.Place(), err)
	}
	if o.Version != deadLetterVersion {
		return DeadLetter{}, fmt.Errorf("dead letter %s has format version %d, and this release reads %d", m.Place(), o.Version, deadLetterVersion)
	}
	m.Topic, m.Partition, m.Offset, m.Time = o.Topic, o.Partition, o.Offset, o.Timestamp
	m.Headers = slices.Concat(m.Headers[:i], m.Headers[i+1:])
	return DeadLetter{m, o.Group, o.Attempts, o.Reason}, nil
}

// A deadLetterWriter sends the messages that a trigger gives up on to its dead-letter topic.
type deadLetterWriter struct {
	consumer *Consumer
	sender   *sender.Sender
}

func (c *Consumer) openDeadLetters(ctx context.Context, topic string) (*deadLetterWriter, error) {
	if slices.Contains(c.cfg.Topics, topic) || c.sub.Pattern != nil && c.sub.Pattern.MatchString(topic) {
		return nil, fmt.Errorf("dead-letter topic %q is also being read, so its messages would fail again for ever", topic)
	}
	if _, err := discovery.Require(ctx, c.broker, topic); err != nil {
		return nil, fmt.Errorf("dead-letter topic: %w", err)
	}
	s, err := sender.New(c.broker, sender.Config{Topic: topic, Logger: c.cfg.Logger})
	return &deadLetterWriter{c, s}, err
}

// write returns once the dead letters are stored. They get a new timestamp, because with
// the old one retention could delete them at once.
func (d *deadLetterWriter) write(ctx context.Context, messages []broker.Message, cause error, attempts int) error {
	reason := fmt.Sprintf("%.*s", maxReasonLength, errors.Unwrap(cause))
	letters := make([]sender.Message, len(messages))
	for i, m := range messages {
		header, err := json.Marshal(deadLetterInfo{
			deadLetterVersion, m.Topic, m.Partition, m.Offset, m.Time.UTC(), d.consumer.cfg.Group, attempts, reason,
		})
		if err != nil {
			return fmt.Errorf("dead letter: %w", err)
		}
		headers := append(slices.Clip(m.Headers), broker.Header{Key: deadLetterHeader, Value: header})
		letters[i] = sender.Message{Key: m.Key, Value: m.Value, Headers: headers}
	}
	if _, err := d.sender.SendBatch(ctx, letters); err != nil {
		return fmt.Errorf("dead letter: %w", err)
	}
	d.consumer.cfg.Logger.Warn("sent to the dead-letter topic", "error", cause)
	return nil
}
