package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/discovery"
	"github.com/waybill-go/waybill/sender"
)

const maxReasonLength = 1000

// A deadLetterWriter sends the messages that a trigger gives up on to its dead-letter topic.
type deadLetterWriter struct {
	consumer *Consumer
	topic    string
}

func (c *Consumer) openDeadLetters(ctx context.Context, topic string) (*deadLetterWriter, error) {
	if slices.Contains(c.cfg.Topics, topic) || c.sub.Pattern != nil && c.sub.Pattern.MatchString(topic) {
		return nil, fmt.Errorf("dead-letter topic %q is also being read, so its messages would fail again for ever", topic)
	}
	if _, err := discovery.Require(ctx, c.broker, topic); err != nil {
		return nil, fmt.Errorf("dead-letter topic: %w", err)
	}
	// A letter has its original's key, so nothing that we write can keep compaction from it.
	if compacts, _ := discovery.Compacts(ctx, c.broker, topic); compacts { // we may lack the right to ask
		return nil, fmt.Errorf("dead-letter topic %q is compacted, and would lose all but each key's last letter: set its cleanup.policy to delete", topic)
	}
	return &deadLetterWriter{c, topic}, nil
}

// write returns once the dead letters are stored.
func (d *deadLetterWriter) write(ctx context.Context, messages []broker.Message, cause error, attempts int) (err error) {
	letters := make([]sender.Message, len(messages))
	for i := range messages {
		if letters[i], err = d.letter(&messages[i], errors.Unwrap(cause), attempts); err != nil {
			return fmt.Errorf("dead letter: %w", err)
		}
	}
	if err := d.store(ctx, letters); err != nil {
		return fmt.Errorf("dead letter: %w", err)
	}
	d.consumer.cfg.Logger.Warn("sent to the dead-letter topic", "error", cause)
	return nil
}

// letter returns m's dead letter. It gets a new timestamp, because with the old one retention could delete it at once.
func (d *deadLetterWriter) letter(m *broker.Message, cause error, attempts int) (sender.Message, error) {
	reason := fmt.Sprintf("%.*s", maxReasonLength, cause)
	header, err := headerOf(deadLetterInfo{1, m.Topic, m.Partition, m.Offset, m.Time.UTC(), d.consumer.cfg.Group, attempts, reason})
	return sender.Message{Key: m.Key, Value: m.Value, Immutable: true, Headers: append(slices.Clip(m.Headers), header)}, err
}

// addressed returns a letter or a head as a message of the dead-letter topic.
func (d *deadLetterWriter) addressed(m sender.Message) broker.Message {
	return broker.Message{Topic: d.topic, Key: m.Key, Value: m.Value, Headers: m.Headers}
}

// newSender is called for each write. With a shared Sender, one handler's refused letter would stop another's of the same key.
func (d *deadLetterWriter) newSender() (*sender.Sender, error) {
	return sender.New(d.consumer.broker, sender.Config{Topic: d.topic, Logger: d.consumer.cfg.Logger})
}

// store sends the letters in order, and packs those that the topic doesn't take as they are.
func (d *deadLetterWriter) store(ctx context.Context, letters []sender.Message) error {
	s, err := d.newSender()
	if err != nil {
		return err
	}
	send := func(m sender.Message) error {
		_, err := s.Send(ctx, m)
		return err
	}
	results, _ := s.SendBatch(ctx, letters)
	for i, letter := range letters {
		err := results[i].Err
		if refused(err) && len(letters) > 1 {
			err = send(letter) // it may have failed only for another's sake
		}
		if mayFitPacked(letter, err) {
			err = storePacked(ctx, d.consumer.broker, s, letter, send)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// mayFitPacked reports whether the topic may take a letter in another form, after its send has ended with err.
func mayFitPacked(letter sender.Message, err error) bool {
	// A compacted topic refuses a message without a key, with no error of its own kind.
	return errors.Is(err, broker.ErrTooLarge) || refused(err) && letter.Key == nil
}

// refused reports whether a send failed for good, and not for an outage or a shutdown.
func refused(err error) bool {
	passing := []error{broker.ErrUnavailable, broker.ErrClosed, broker.ErrRevoked, broker.ErrTxTimeout, context.Canceled, context.DeadlineExceeded}
	return broker.OutcomeOf(err) == broker.NotStored && !slices.ContainsFunc(passing, func(e error) bool { return errors.Is(err, e) })
}
