package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/discovery"
	"github.com/waybill-go/waybill/sender"
)

// RedriveConfig is the settings of Redrive. Only Topic is required.
type RedriveConfig struct {
	// Topic is the dead-letter topic.
	Topic string
	// Group remembers which letters have been sent back. Default "waybill-redrive".
	Group string
	// AcceptGap goes on if letters have left the topic unread, as in Config.
	AcceptGap bool
	// Sent, if set, is called for each letter that is stored again.
	Sent func(DeadLetter, sender.Receipt)
}

// Redrive sends dead letters back to the topic and partition that they came
// from, with their key, value and headers, at least once each. It stops at the
// end of the topic as it first finds it, so a letter that fails again waits for
// the next run. It returns how many it has sent.
func Redrive(ctx context.Context, b broker.Broker, cfg RedriveConfig) (sent int, err error) {
	r := redrive{broker: b, cfg: cfg, senders: map[string]*sender.Sender{}}
	if err := r.run(ctx); err != nil {
		return r.sent, fmt.Errorf("redrive %q: %w", cfg.Topic, err)
	}
	return r.sent, nil
}

// A redrive is the state of one call of Redrive.
type redrive struct {
	broker  broker.Broker
	cfg     RedriveConfig
	senders map[string]*sender.Sender
	sent    int
}

func (r *redrive) run(ctx context.Context) (err error) {
	bounds, err := discovery.Require(ctx, r.broker, r.cfg.Topic)
	if err != nil {
		return err
	}
	c, err := Open(ctx, r.broker, Config{
		Topics: []string{r.cfg.Topic}, Group: cmp.Or(r.cfg.Group, "waybill-redrive"), Commit: Manual, AcceptGap: r.cfg.AcceptGap,
		Batch: Limits{MaxMessages: 1000, Timeout: new(time.Duration(0))},
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, runWithGrace(ctx, c.Close)) }()
	for {
		batch, err := c.Poll(ctx)
		if err != nil {
			return err
		}
		for _, m := range batch.Messages {
			if m.Offset >= bounds[broker.Partition{Topic: m.Topic, ID: m.Partition}].End {
				continue
			}
			// Send one at a time, so that a later letter can't overtake one that fails.
			if err := r.send(ctx, m); err != nil {
				return err
			}
			if err := batch.Store(m); err != nil {
				return err
			}
		}
		switch {
		case batch.Stop == CaughtUp:
			return nil
		case len(batch.Messages) == 0:
			return fmt.Errorf("%w: it stopped delivering before the end of the topic", broker.ErrUnavailable)
		}
	}
}

func (r *redrive) send(ctx context.Context, m broker.Message) error {
	letter, err := ParseDeadLetter(m)
	if err != nil {
		return err
	}
	o := &letter.Original
	if r.senders[o.Topic] == nil {
		if r.senders[o.Topic], err = sender.New(r.broker, sender.Config{Topic: o.Topic}); err != nil {
			return fmt.Errorf("dead letter %s: %w", m.Place(), err)
		}
	}
	receipt, err := r.senders[o.Topic].Send(ctx, sender.Message{Key: o.Key, Value: o.Value, Headers: o.Headers, Partition: &o.Partition})
	if err != nil {
		return fmt.Errorf("dead letter %s: %w", m.Place(), err)
	}
	r.sent++
	if r.cfg.Sent != nil {
		r.cfg.Sent(letter, receipt)
	}
	return nil
}
