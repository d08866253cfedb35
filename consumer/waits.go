package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/checkpoint"
	"github.com/waybill-go/waybill/internal/discovery"
	"github.com/waybill-go/waybill/internal/footprint"
)

// ErrOtherWait refuses a wait whose message may have been passed over by a wait
// with another matcher or other arguments.
var ErrOtherWait = errors.New("another wait may have passed over this one's message")

const hubAdvice = "for waits that differ, such as one per order, use a hub (package await), or a consumer each with no group"

// waits keeps one wait from hiding a message from another. A consumer, and a
// group, belongs to the first wait that passes over a message.
type waits struct {
	committer *committer

	// Only the goroutine that reads touches these.
	cleared []*track // the share for which the group was last checked; nil if it must be
	proven  string   // the last witness that the question has matched

	mu       sync.Mutex
	question *question       // of the latest wait
	witness  *broker.Message // its first match
	passed   bool            // it has passed over a message
	holding  bool            // some of those aren't due yet
	bound    bool            // the group's notes say that it is this wait's
}

// ask admits a wait on this consumer.
func (w *waits) ask(ctx context.Context, q *question) (err error) {
	last := w.question
	same := last != nil && q.fits(last.matcherID, last.argsID)
	if same && !q.certain() && !q.sameValue(last) {
		if same = w.witness != nil; same {
			if same, err = q.matches(ctx, *w.witness); err != nil {
				return err
			}
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case same:
	case w.passed:
		return fmt.Errorf("%w on this consumer: to repeat a wait, pass the same matcher and arguments; %s", ErrOtherWait, hubAdvice)
	default:
		w.witness, w.bound, w.cleared, w.proven = nil, false, nil, ""
	}
	w.question = q
	return nil
}

// passOver skips n messages. They are committed with the next match, or at once
// in Auto mode if the group is this wait's: a wait that finds nothing takes no group.
func (w *waits) passOver(r *run, n int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if n > 0 {
		if w.passed = true; r.track.mode == Manual || r.track.mode == Auto && !w.bound {
			w.holding = true
			r.track.hold(true)
		}
	}
	r.skip(n)
}

func (w *waits) matched(m broker.Message) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.witness == nil && !w.question.complete {
		w.witness = new(footprint.Detach(m))
	}
}

// release makes what was passed over due, and the group this wait's.
func (w *waits) release() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.holding {
		return
	}
	w.holding, w.bound = false, true
	for _, t := range w.committer.all() {
		t.editNote(w.sign)
		t.hold(false)
	}
}

// sign puts the wait in a note. The caller holds w.mu.
func (w *waits) sign(n *note) {
	q := w.question
	if n.matcher != q.matcherID || n.args != q.argsID {
		n.matcher, n.args, n.witness = q.matcherID, q.argsID, ""
	}
	if n.passed = n.passed || w.bound; n.passed && n.witness == "" && w.witness != nil {
		n.witness = witnessOf(w.witness)
	}
}

// withdraw leaves the group to any wait, unless this one has moved it.
func (w *waits) withdraw() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.question == nil {
		return
	}
	for _, t := range w.committer.live() {
		t.editNote(func(n *note) {
			if !n.passed && w.question.fits(n.matcher, n.args) {
				n.matcher, n.args = "", ""
			}
		})
	}
}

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
	if w.cleared != nil && len(share) == len(w.cleared) && !slices.ContainsFunc(w.cleared, func(t *track) bool { return t.lease.Revoked() }) {
		return true, nil
	}
	bounded, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	switch err := c.claim(bounded, q, share); {
	case err == nil:
		w.cleared = append([]*track{}, share...)
		return true, nil
	case transient(err) && ctx.Err() == nil:
		c.monitor.Fail(err)
		return false, nil
	default:
		return false, err
	}
}

// claim signs the share's notes, and only then reads the other members'. So of two
// waits that start together, at least one sees the other.
func (c *Consumer) claim(ctx context.Context, q *question, share []*track) error {
	shared := c.sub.Group != "" && len(share) < c.partitions
	own := map[broker.Partition]bool{}
	for _, t := range share {
		if err := c.admits(ctx, q, parseNote(t.lease.Note()), shared && c.assigned); err != nil {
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
	stored, err := checkpoint.Read(ctx, c.broker, c.cfg.Group, c.topics...)
	for p, text := range stored.Notes {
		if err == nil && !own[p] && discovery.Covers(c.sub, p) {
			err = c.admits(ctx, q, parseNote(text), c.assigned)
		}
	}
	return err
}

// admits refuses q if the note is another wait's. One that hasn't moved the group
// counts only while there are other members, as it may have crashed.
func (c *Consumer) admits(ctx context.Context, q *question, n note, shared bool) error {
	w, same := &c.waits, q.fits(n.matcher, n.args)
	if same && n.witness != "" && !q.certain() && n.witness != w.proven {
		m, err := c.readWitness(ctx, n.witness)
		if m != nil && err == nil {
			same, err = q.matches(ctx, *m)
		}
		if err != nil {
			return err
		}
		if same {
			w.proven = n.witness
		}
	}
	switch {
	case same:
		w.mu.Lock()
		defer w.mu.Unlock()
		w.bound = w.bound || n.passed
	case n.passed && n.args == q.argsID:
		return fmt.Errorf("%w: group %q was moved by another matcher; if this is a new version of it, set ReplaceMatcher; %s", ErrOtherWait, c.cfg.Group, hubAdvice)
	case n.passed:
		return fmt.Errorf("%w: group %q was moved by a wait with other arguments; %s", ErrOtherWait, c.cfg.Group, hubAdvice)
	case shared && n.matcher != "":
		return fmt.Errorf("%w: it has some partitions of group %q; %s", ErrOtherWait, c.cfg.Group, hubAdvice)
	}
	return nil
}
