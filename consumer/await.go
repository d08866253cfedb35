package consumer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/matchargs"
	"github.com/waybill-go/waybill/matchers"
)

// scanStep is how many messages go to a matcher at once. It bounds the scanning
// that is done again when a wait is cut short.
const scanStep = 1024

// A Match is the message that a wait ended with.
type Match struct {
	broker.Message
	// Payload is what the matcher returned with its verdict, or nil.
	Payload []byte

	consumer *Consumer
	portion  portion
}

// Commit finishes the match, and commits it with the messages passed over before
// it. Until then the group's next reader gets it again. Without a group it does nothing.
func (m *Match) Commit(ctx context.Context) error {
	return m.consumer.commit(ctx, m.portion)
}

// Await reads on until a message matches. args is encoded as one JSON value for
// the matcher; nil is none. Messages behind the match wait for the next call.
//
// What a wait passes over is rejected only for its matcher and arguments. So once
// it has passed over a message, the consumer refuses any other wait with
// ErrOtherWait, and so does its group once the wait has moved it.
//
// It outlasts broker outages. If the matcher fails, the error is a
// *matchers.Error, and the next wait starts with that message unless Skip is called.
// If ctx ends, the error wraps ctx.Err(), and also broker.ErrUnavailable or
// broker.ErrUnknownTopic if that is why nothing came.
func (c *Consumer) Await(ctx context.Context, matcher matchers.Matcher, args any) (*Match, error) {
	return c.AwaitUntil(ctx, time.Time{}, matcher, args)
}

// AwaitUntil is Await with a deadline in the log. It returns context.DeadlineExceeded
// only when it has read all that was written by then, so a backlog or a restart never
// passes for a missing message. If it can't read that far, the error also wraps
// broker.ErrUnavailable. The zero time is no deadline.
func (c *Consumer) AwaitUntil(ctx context.Context, at time.Time, matcher matchers.Matcher, args any) (*Match, error) {
	if matcher == nil {
		return nil, errors.New("await: no matcher")
	}
	encoded, err := matchargs.Encode(args, true)
	if err == nil {
		err = c.begin()
	}
	if err != nil {
		return nil, fmt.Errorf("await: %w", err)
	}
	defer c.reading.Unlock()

	q, d := newQuestion(matcher, encoded, c.cfg.ReplaceMatcher), deadline{consumer: c, at: at}
	if err = checkArgs(ctx, matcher, encoded); err == nil {
		err = c.waits.ask(ctx, q)
	}
	for err == nil {
		var (
			match   *Match
			cleared bool
		)
		if cleared, err = c.clearWithGroup(ctx, q); err == nil {
			err = d.check(ctx, cleared)
		}
		switch r := c.buffer.front(); {
		case err != nil:
		case r == nil || !cleared:
			_, err = c.fetch(ctx, d.patience(cleared))
		default:
			if match, err = c.scan(ctx, r, q); match != nil {
				c.acknowledge()
				return match, nil
			}
		}
	}
	return nil, fmt.Errorf("await: %w", c.explain(err))
}

// checkArgs runs the matcher on no messages, so that arguments that don't fit it fail
// now, and not when the first message arrives.
func checkArgs(ctx context.Context, matcher matchers.Matcher, args json.RawMessage) error {
	_, err := matcher.Match(ctx, matchers.Request{Args: args})
	return err
}

// scan judges the front of r, and returns nil and nil if nothing there matches.
func (c *Consumer) scan(ctx context.Context, r *run, q *question) (*Match, error) {
	if c.life.Err() != nil {
		return nil, errClosed
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	messages := r.messages[:min(len(r.messages), scanStep)]
	hits, err := q.matcher.Match(ctx, matchers.Request{Messages: messages, Args: q.args, First: true})
	if err != nil {
		return nil, err
	}
	if len(hits) == 0 {
		c.waits.passOver(r, len(messages))
		return nil, nil
	}
	hit := hits[0]
	if c.waits.passOver(r, hit.Index); hit.Err != nil {
		return nil, &matchers.Error{Message: r.messages[0], Err: hit.Err}
	}
	taken := r.take(1)
	c.waits.matched(taken.messages[0])
	return &Match{taken.messages[0], hit.Payload, c, taken.portion()}, nil
}

// Skip passes over the message on which the last Await failed, as if it hadn't matched.
func (c *Consumer) Skip(failure *matchers.Error) error {
	if err := c.begin(); err != nil {
		return fmt.Errorf("skip: %w", err)
	}
	defer c.reading.Unlock()
	// After a rebalance the message is no longer in front, and whoever reads it next decides.
	if r := c.buffer.front(); r != nil && r.messages[0].Place() == failure.Message.Place() {
		c.waits.passOver(r, 1)
	}
	return nil
}
