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

// matchBatchSize is how many messages go to the matcher in one call. If a wait is
// cancelled, at most that many are matched again by the next.
const matchBatchSize = 1024

// A Match is the message that Await found.
type Match struct {
	broker.Message
	// Payload is what the matcher returned with its verdict, or nil.
	Payload []byte

	consumer *Consumer
	offsets  offsetRange
}

// Commit commits the match, and the messages that were skipped before it. Until then,
// the group's next reader gets the match again. It does nothing without a group, or for
// a Match that a unit test has built.
func (m *Match) Commit(ctx context.Context) error {
	if m.consumer == nil {
		return nil
	}
	return m.consumer.commit(ctx, m.offsets)
}

// Await reads until a message matches. args is passed to the matcher as one JSON
// value; nil means no arguments. Messages after the match are left for the next call.
//
// A message that this wait skips could be the one that another wait is looking for.
// So once it has skipped one, the consumer refuses a wait with another matcher or other
// arguments with ErrOtherWait. So does its group, once a skipped message is committed.
//
// Await keeps trying through broker outages. If the matcher fails, the error is a
// *matchers.Error, and the next wait starts with that message unless Skip is called.
// If ctx ends, the error wraps ctx.Err(), and also broker.ErrUnavailable or
// broker.ErrUnknownTopic if that is why nothing came.
func (c *Consumer) Await(ctx context.Context, matcher matchers.Matcher, args any) (*Match, error) {
	return c.AwaitUntil(ctx, time.Time{}, matcher, args)
}

// AwaitUntil is Await with a deadline. It returns context.DeadlineExceeded only after
// reading everything that was written by that time, so a backlog or a restart never
// causes a false time-out. If it can't read that far, the error also wraps
// broker.ErrUnavailable. The zero time means no deadline.
func (c *Consumer) AwaitUntil(ctx context.Context, at time.Time, matcher matchers.Matcher, args any) (*Match, error) {
	if matcher == nil {
		return nil, errors.New("await: no matcher")
	}
	encoded, err := matchargs.Encode(args, true)
	if err == nil {
		err = c.lockReading()
	}
	if err != nil {
		return nil, fmt.Errorf("await: %w", err)
	}
	defer c.reading.Unlock()

	spec, d := newWaitSpec(matcher, encoded, c.cfg.ReplaceMatcher), logDeadline{consumer: c, at: at}
	err = checkArgs(ctx, matcher, encoded)
	if err == nil {
		err = c.waitGuard.admit(ctx, spec)
	}
	for err == nil {
		var (
			match      *Match
			registered bool
		)
		registered, err = c.ensureRegistered(ctx, spec)
		if err == nil {
			err = d.check(ctx, registered)
		}
		switch seg := c.buffer.front(); {
		case err != nil:
		case seg == nil || !registered:
			_, err = c.fetch(ctx, d.fetchLimit(registered))
		default:
			match, err = c.scan(ctx, seg, spec)
			if match != nil {
				c.ackLastBatch()
				return match, nil
			}
		}
	}
	return nil, fmt.Errorf("await: %w", c.addTimeoutCause(err))
}

// checkArgs runs the matcher on no messages, so that arguments that don't fit it fail
// now, and not when the first message arrives.
func checkArgs(ctx context.Context, matcher matchers.Matcher, args json.RawMessage) error {
	_, err := matcher.Match(ctx, matchers.Request{Args: args})
	return err
}

// scan runs the matcher on the first messages of seg. It returns nil, nil if none matches.
func (c *Consumer) scan(ctx context.Context, seg *segment, spec *waitSpec) (*Match, error) {
	if c.lifetime.Err() != nil {
		return nil, errClosed
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	messages := seg.messages[:min(len(seg.messages), matchBatchSize)]
	hits, err := spec.matcher.Match(ctx, matchers.Request{Messages: messages, Args: spec.args, First: true})
	if err != nil {
		return nil, err
	}
	if len(hits) == 0 {
		c.waitGuard.skip(seg, len(messages))
		return nil, nil
	}
	hit := hits[0]
	c.waitGuard.skip(seg, hit.Index)
	if hit.Err != nil {
		return nil, &matchers.Error{Message: seg.messages[0], Err: hit.Err}
	}
	taken := seg.take(1)
	c.waitGuard.recordMatch(taken.messages[0])
	return &Match{taken.messages[0], hit.Payload, c, taken.offsetRange()}, nil
}

// Skip skips the message on which the last Await failed, as if it hadn't matched.
func (c *Consumer) Skip(failure *matchers.Error) error {
	if err := c.lockReading(); err != nil {
		return fmt.Errorf("skip: %w", err)
	}
	defer c.reading.Unlock()
	// After a rebalance the message is no longer in front, and whoever reads it next decides.
	if seg := c.buffer.front(); seg != nil && seg.messages[0].Place() == failure.Message.Place() {
		c.waitGuard.skip(seg, 1)
	}
	return nil
}
