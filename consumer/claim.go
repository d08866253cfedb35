package consumer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/checkpoint"
	"github.com/waybill-go/waybill/internal/discovery"
)

// spareCheck is how often a wait with no partitions reads the group's notes. It has
// none to sign, so a wait that starts later can't see it.
const spareCheck = time.Second

// clearWithGroup reports whether the wait may read its share of the group's
// partitions. It isn't cleared before it has one, or during an outage.
func (c *Consumer) clearWithGroup(ctx context.Context, q *question) (bool, error) {
	if c.cfg.Group == "" {
		return true, nil
	}
	w, share := &c.waits, c.committer.live()
	if !c.assigned && len(share) == 0 {
		return false, nil
	}
	due := w.cleared == nil || len(share) == 0 && time.Since(w.clearedAt) > spareCheck
	if !due && len(share) == len(w.cleared) && !slices.ContainsFunc(w.cleared, func(t *track) bool { return t.lease.Revoked() }) {
		return true, nil
	}
	bounded, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	shared := c.sub.Group != "" && !c.holdsAll(share)
	switch err := c.claim(bounded, q, share, shared); {
	case err == nil:
		w.cleared, w.clearedAt = append([]*track{}, share...), time.Now()
		return true, nil
	case errors.Is(err, ErrOtherWait) && shared && !c.assigned:
		return false, nil // the other may have crashed, and its partitions be on their way here
	case transient(err) && ctx.Err() == nil:
		c.monitor.RecordError(err)
		return false, nil
	default:
		return false, err
	}
}

// claim signs the share's notes, and only then reads the other members'. So of two
// waits with partitions that start together, at least one sees the other.
func (c *Consumer) claim(ctx context.Context, q *question, share []*track, shared bool) error {
	own := map[broker.Partition]bool{}
	for _, t := range share {
		if err := c.admits(ctx, q, parseNote(t.lease.Note()), shared); err != nil {
			return err
		}
		own[t.lease.Partition] = true
	}
	c.waits.mu.Lock()
	for _, t := range share {
		t.editNote(c.waits.sign)
	}
	c.waits.mu.Unlock()
	if err := c.committer.commit(ctx); err != nil || !shared {
		return err
	}
	stored, err := checkpoint.Read(ctx, c.broker, c.cfg.Group, c.bounds.topics()...)
	for p, text := range stored.Notes {
		if err == nil && !own[p] && discovery.Covers(c.sub, p) {
			err = c.admits(ctx, q, parseNote(text), shared)
		}
	}
	return err
}

// admits refuses q if the note is another wait's. One that hasn't moved the group
// counts only while there are other members, as it may have crashed.
func (c *Consumer) admits(ctx context.Context, q *question, n note, shared bool) error {
	w, same := &c.waits, q.fits(n.matcher, n.args)
	proven := q.certain() || n.witness == w.proven
	switch {
	case !same || proven:
	case strings.HasPrefix(n.witness, noncePrefix):
		if same = n.witness == w.nonce; !same && shared {
			return fmt.Errorf("%w: it has some partitions of group %q, and closures can't be told apart before a match; "+
				"if they are the same wait, use a named function or arguments; %s", ErrOtherWait, c.cfg.Group, hubAdvice)
		}
	case n.witness != "":
		m, err := c.readWitness(ctx, n.witness)
		if m != nil && err == nil {
			same, err = q.matches(ctx, *m)
		}
		if err != nil {
			return err
		}
		if proven = m != nil && same; proven {
			w.proven = n.witness
		}
	}
	switch {
	case same:
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.bound = w.bound || n.passed && proven; n.tried > 0 && n.tried < w.tried.UnixMilli() {
			w.tried = time.UnixMilli(n.tried)
		}
	case n.passed && n.args == q.argsID:
		return fmt.Errorf("%w: group %q was moved by another matcher; if this is a new version of it, "+
			"or a closure whose verdicts change, set ReplaceMatcher; %s", ErrOtherWait, c.cfg.Group, hubAdvice)
	case n.passed:
		return fmt.Errorf("%w: group %q was moved by a wait with other arguments; %s", ErrOtherWait, c.cfg.Group, hubAdvice)
	case shared && n.matcher != "" && !n.idle:
		return fmt.Errorf("%w: it has some partitions of group %q; %s", ErrOtherWait, c.cfg.Group, hubAdvice)
	}
	return nil
}

// othersWaitToo refuses a time-out while some partitions are with a member that
// isn't running this wait, since its message may lie there.
func (c *Consumer) othersWaitToo(ctx context.Context) error {
	share := c.committer.live()
	if c.holdsAll(share) {
		return nil
	}
	stored, err := checkpoint.Read(ctx, c.broker, c.cfg.Group, c.bounds.topics()...)
	if err != nil {
		return err
	}
	others := maps.Clone(c.bounds)
	for _, t := range share {
		delete(others, t.lease.Partition)
	}
	for p, ends := range others {
		if n := parseNote(stored.Notes[p]); ends.First < ends.End+ends.Held && (n.idle || !c.waits.question.fits(n.matcher, n.args)) {
			return fmt.Errorf("%w: %s is with a member of group %q that isn't running this wait; %s", ErrOtherWait, p, c.cfg.Group, hubAdvice)
		}
	}
	return nil
}
