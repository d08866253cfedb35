package durable

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
)

// A call is what Start, SetDeadline and Cancel know of the function that they are called from.
type call struct {
	// at is the time in the log at which the wait ended. With several it is the earliest, and byKey has each.
	at    int64
	byKey map[string]int64
	*turns
}

// turns keeps a pass's functions from seeing that they share it. All its rows have ended before the first is called.
type turns struct {
	waits   *Waits
	pending map[int64]bool // the lanes whose functions are still to come
	clashed atomic.Bool
}

// errClash has the inbox take the batch apart.
var errClash = errors.New("a function has changed a wait that a later one of its batch ends")

type callKey struct{}

// enter notes that a key's wait is about to be changed with ctx. It returns when a wait
// begins that is started with ctx, or never outside a kind's functions.
func (w *Waits) enter(ctx context.Context, key string) int64 {
	c, inFunction := ctx.Value(callKey{}).(call)
	if !inFunction {
		return never
	}
	if c.waits == w && c.pending[w.lane([]byte(key))] {
		c.clashed.Store(true)
	}
	if at, own := c.byKey[key]; own {
		return at
	}
	return c.at
}

// A batch is the replies for one call of OnReplies.
type batch struct {
	call
	replies []Reply
	lanes   []int64
}

// call runs the kinds' functions.
func (p *pass) call(ctx context.Context, tx *sql.Tx) error {
	if _, _, err := p.tx.HandOver(ctx); err != nil {
		return err
	}
	t := &turns{waits: p.Waits, pending: make(map[int64]bool, len(p.steps))}
	for _, s := range p.steps {
		t.pending[s.lane] = t.pending[s.lane] || len(s.ends) > 0
	}
	batches := map[string]*batch{}
	for _, s := range p.steps {
		for _, e := range s.ends {
			if e.outcome != Replied || e.definition.kind.OnReplies == nil {
				delete(t.pending, s.lane)
				if err := e.call(context.WithValue(ctx, callKey{}, call{at: e.at, turns: t}), tx, s); err != nil {
					return err
				}
				continue
			}
			b := batches[e.wait.kind]
			if b == nil {
				b = &batch{call: call{never, make(map[string]int64, len(p.steps)), t}, replies: make([]Reply, 0, len(p.steps))}
				batches[e.wait.kind] = b
			}
			reply := e.reply(s)
			b.replies, b.lanes = append(b.replies, reply), append(b.lanes, s.lane)
			b.at, b.byKey[reply.Wait.Key] = min(b.at, e.at), e.at
		}
		for _, e := range s.late {
			if onLate := e.definition.kind.OnLate; onLate != nil {
				if err := onLate(context.WithValue(ctx, callKey{}, call{at: e.at, turns: t}), tx, e.reply(s), e.outcome); err != nil {
					return fmt.Errorf("OnLate of %q: %w", e.wait.kind, err)
				}
			}
		}
	}
	for _, kind := range slices.Sorted(maps.Keys(batches)) {
		b := batches[kind]
		for _, lane := range b.lanes {
			delete(t.pending, lane)
		}
		if err := p.defined()[kind].kind.OnReplies(context.WithValue(ctx, callKey{}, b.call), tx, b.replies); err != nil {
			return fmt.Errorf("OnReplies of %q: %w", kind, err)
		}
	}
	if t.clashed.Load() {
		return errClash
	}
	return nil
}

func (e *ending) call(ctx context.Context, tx *sql.Tx, s *step) error {
	switch e.outcome {
	case Replied:
		if err := e.definition.kind.OnReply(ctx, tx, e.reply(s)); err != nil {
			return fmt.Errorf("OnReply of %q: %w", e.wait.kind, err)
		}
	case TimedOut:
		if err := e.definition.kind.OnTimeout(ctx, tx, e.wait.row(s.key)); err != nil {
			return fmt.Errorf("OnTimeout of %q: %w", e.wait.kind, err)
		}
	}
	return nil
}

func (e *ending) reply(s *step) Reply { return Reply{s.Message, e.payload, e.wait.row(s.key)} }
