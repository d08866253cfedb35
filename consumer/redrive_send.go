package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/discovery"
	"github.com/waybill-go/waybill/internal/footprint"
	"github.com/waybill-go/waybill/internal/headers"
	"github.com/waybill-go/waybill/sender"
)

// A redriveTarget sends one group's letters to one topic. Each group has its own, because a
// Sender stops a key after a failure, and one group's letters needn't wait for another's.
type redriveTarget struct {
	sender *sender.Sender
	bounds partitionBounds
	err    error // why nothing can be sent
}

// sendAndSave sends the letters, which were selected from the messages, and saves the progress.
// Both outlast ctx for a moment, so that an interrupt doesn't make the next run send a letter again.
func (r *redrive) sendAndSave(ctx context.Context, p *redriveProgress, letters []*Letter, batch *Batch, messages []broker.Message) error {
	if r.cfg.DryRun != nil {
		return nil
	}
	byTarget := map[orderKey][]*Letter{}
	for _, l := range letters {
		to := orderKey{topic: l.Original.Topic, group: l.Group}
		byTarget[to] = append(byTarget[to], l)
	}
	return runWithGrace(ctx, func(late context.Context) (err error) {
		for _, l := range letters { // the targets go in the order of their first letters
			to := orderKey{topic: l.Original.Topic, group: l.Group}
			for queue := byTarget[to]; len(queue) > 0; {
				if err = cmp.Or(err, ctx.Err()); err != nil {
					p.leave(queue[0].offset)
					break
				}
				queue, err = r.send(late, p, r.target(late, to), queue)
			}
			delete(byTarget, to)
		}
		// The save has a grace of its own, since a slow send or callback may have used up the first.
		return errors.Join(err, runWithGrace(late, func(later context.Context) error { return p.save(later, r.broker, batch, messages) }))
	})
}

func (r *redrive) target(ctx context.Context, to orderKey) *redriveTarget {
	t := r.targets[to]
	if t == nil {
		t = new(redriveTarget)
		if t.bounds, t.err = discovery.Require(ctx, r.broker, to.topic); t.err == nil {
			t.sender, t.err = sender.New(r.broker, sender.Config{Topic: to.topic})
		}
		r.targets[to] = t
	}
	return t
}

// send sends the letters as one batch, in which a failure stops the later ones of its key. It
// returns those to try again. Its error is one that ends the run, such as an outage.
func (r *redrive) send(ctx context.Context, p *redriveProgress, t *redriveTarget, letters []*Letter) (again []*Letter, fatal error) {
	letters = slices.DeleteFunc(letters, func(l *Letter) bool {
		err := p.checkOrder(l)
		if err != nil {
			r.failLetter(p, l, err)
		}
		return err != nil
	})
	results := slices.Repeat([]sender.Result{{Err: t.err}}, len(letters))
	if t.err == nil {
		messages := make([]sender.Message, len(letters))
		for i, l := range letters {
			messages[i] = r.messageFor(t, l)
		}
		results, _ = t.sender.SendBatch(ctx, messages)
	}
	afterTooLarge := false // SendBatch may not have tried the letters after such a one
	for i, l := range letters {
		switch err := results[i].Err; {
		case err == nil:
			p.done = append(p.done, l.offset)
			r.sent++
			if r.cfg.Sent != nil {
				r.cfg.Sent(l.DeadLetter, results[i].Receipt)
			}
		case !refused(err):
			p.leave(l.offset)
			fatal = cmp.Or(fatal, fmt.Errorf("dead letter %s: %w", l.Place, err))
		case errors.Is(err, broker.ErrTooLarge):
			r.failLetter(p, l, r.explainTooLarge(r.messageFor(t, l), err))
			afterTooLarge = true
		case afterTooLarge:
			again = append(again, l)
		default:
			r.failLetter(p, l, err)
		}
	}
	return again, fatal
}

func (r *redrive) messageFor(t *redriveTarget, l *Letter) sender.Message {
	o := &l.Original
	m := sender.Message{Key: o.Key, Value: o.Value, Immutable: true}
	// A letter that has failed again has the mark of its last redrive.
	m.Headers = slices.DeleteFunc(slices.Clone(o.Headers), func(h broker.Header) bool { return h.Key == headers.Redrive })
	if !r.cfg.AllGroups {
		m.Headers = append(m.Headers, broker.Header{Key: headers.Redrive, Value: append(markPrefix(o), l.Group...)})
	}
	// If the topic was made anew with fewer partitions, the key decides.
	if _, exists := t.bounds[broker.Partition{Topic: o.Topic, ID: o.Partition}]; exists {
		m.Partition = &o.Partition
	}
	return m
}

// explainTooLarge names the setting that would let m through.
func (r *redrive) explainTooLarge(m sender.Message, err error) error {
	need := footprint.Framed(&broker.Message{Key: m.Key, Value: m.Value, Headers: m.Headers})
	setting := "its topic's limit (max.message.bytes on Kafka)"
	if limit := r.broker.Caps().MaxMessageBytes; limit > 0 && need > limit {
		setting = "this client's limit (MaxMessageBytes, max_message_bytes in a URL, max.request.size in a properties file), and its topic's if that is lower"
	}
	return fmt.Errorf("%w; it takes up to %d bytes, so raise %s", err, need, setting)
}
