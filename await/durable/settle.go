package durable

import (
	"context"
	"database/sql"
	"fmt"
	"slices"

	"github.com/waybill-go/waybill/await"
	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/internal/sqlstore"
)

// A step is a message or a deadline, and what a pass has decided to do about it.
type step struct {
	event
	deadline *deadline // set if it is one

	ends  []ending
	late  []ending
	store bool // it goes into the table of answers
}

// isStored reports whether it has come from that table.
func (s *step) isStored() bool { return s.origin == released || s.origin == discarded }

// An ending is a wait that a step ends, or that it comes too late for.
type ending struct {
	definition *Definition
	wait       *storedWait
	revision   int64
	// at is the time in the log at which a wait begins that its function starts.
	at      int64
	outcome Outcome
	payload []byte
}

// settle is the inbox's handler. Functions can start and cancel waits, so a key's steps after
// one that calls a function go into a further pass, which looks that key up again.
func (r *runner) settle(ctx context.Context, tx *sql.Tx, batch []consumer.Delivery) error {
	steps := make([]*step, 0, len(batch))
	for i := range batch {
		s, err := r.newStep(batch[i].Message)
		if err != nil {
			return err
		}
		if s.key != nil {
			steps = append(steps, s)
		}
	}
	shared := sqlstore.SharedOf(ctx)
	for first := true; len(steps) > 0; first = false {
		p := &pass{runner: r, tx: shared, first: first}
		var err error
		if steps, err = p.plan(ctx, steps); err != nil {
			return err
		}
		if err := p.write(); err != nil {
			return err
		}
		if err := p.call(ctx, tx); err != nil {
			return err
		}
	}
	return nil
}

func (r *runner) newStep(m broker.Message) (s *step, err error) {
	s = &step{event: unseal(m)}
	switch keyOf := r.keys[m.Topic]; {
	case m.Topic == deadlineTopic:
		s.deadline, err = parseDeadline(m.Value)
	case keyOf == nil:
		err = r.checkTopic(m.Topic)
	case s.origin == unreadable:
		// Its key went on without it, so it also counts for a wait that has begun since.
		s.latest, s.vague = r.now(), true
		if s.key, err = keyOf(&s.Message); err != nil {
			err = fmt.Errorf("can't read the key: %w", err)
		}
	}
	s.lane = r.lane(s.key)
	return s, err
}

// A pass is one look-up, and what follows from it.
type pass struct {
	*runner
	tx         sqlstore.Shared
	first      bool
	progress   map[int64]progress
	lacksTopic bool
	steps      []*step // those with something to do
}

// plan decides the steps, and returns those that are left for the next pass.
func (p *pass) plan(ctx context.Context, steps []*step) (left []*step, err error) {
	if err := p.tx.TakeBack(); err != nil {
		return nil, err
	}
	// The watermarks come first. A look-back stores its answers before it moves one.
	if p.progress, err = p.rows.readProgress(p.tx.Tx); err != nil {
		return nil, err
	}
	p.lacksTopic = p.checkTopics(p.progress) != nil
	var lanes []int64
	for _, s := range steps {
		lanes = append(lanes, s.lane)
	}
	states, err := p.rows.lookUp(p.tx.Tx, lanes)
	if err != nil {
		return nil, err
	}
	changed := map[int64]bool{}
	for _, s := range steps {
		if changed[s.lane] {
			left = append(left, s)
			continue
		}
		state := states[s.lane]
		if state != nil && s.origin != discarded {
			if err := p.decide(ctx, s, state); err != nil {
				return nil, err
			}
		}
		if len(s.ends) > 0 || slices.ContainsFunc(s.late, func(e ending) bool { return e.definition.kind.OnLate != nil }) {
			changed[s.lane] = true
		}
		if len(s.ends)+len(s.late) > 0 || s.store || s.isStored() {
			p.steps = append(p.steps, s)
		}
	}
	return left, nil
}

func (p *pass) decide(ctx context.Context, s *step, state *keyState) error {
	if s.deadline != nil {
		return p.decideDeadline(s, state)
	}
	for _, w := range state.open {
		d := p.definition(w.kind)
		switch {
		case !state.covers(w, &s.event):
		case d == nil:
			s.store = true
			p.reportUnknown(w.kind)
		default:
			payload, matched, err := d.match(ctx, &w.storedWait, &s.event)
			if err != nil {
				return err
			}
			if matched {
				s.ends = append(s.ends, ending{d, &w.storedWait, w.revision, max(s.time, w.begins()), Replied, payload})
			}
		}
	}
	if !s.store && len(s.ends) == 0 {
		if err := p.decideLate(ctx, s, state); err != nil {
			return err
		}
		// A reply that comes before it may yet start the wait that it is for.
		s.store = len(s.late) > 0 && s.origin != released && (len(state.open) > 0 || state.hasAnswers)
	}
	if s.store || len(s.ends) > 0 && !p.isNext(s, state) {
		s.ends, s.late, s.store, state.hasAnswers = nil, nil, true, true
	}
	return nil
}

// isNext reports whether it is certain that no reply and no deadline of the key comes before s.
func (p *pass) isNext(s *step, state *keyState) bool {
	checked := s.checked
	if s.origin != released {
		checked = p.progress[s.source()].checked
		if s.origin == unreadable || state.hasAnswers || !p.hasOnePartition(s) {
			return false
		}
	}
	return !slices.ContainsFunc(state.open, func(w *openWait) bool {
		// Without a look-back, it is enough that the partition has had nothing else with the key.
		return s.time > w.deadline || !w.checkedBy(checked) && (s.origin == released || !p.first || p.mayHaveRead(&s.event, w.since))
	})
}

// hasOnePartition reports whether all replies to the waits that s ends come in its partition.
func (p *pass) hasOnePartition(s *step) bool {
	return p.cfg.Topics[s.Topic] == await.ByKey() && !p.lacksTopic &&
		!slices.ContainsFunc(s.ends, func(e ending) bool { return len(e.definition.kind.Topics) > 1 })
}

func (p *pass) decideLate(ctx context.Context, s *step, state *keyState) error {
	if len(state.ended) == 0 {
		return nil
	}
	id := idOf(&s.Message)
	for _, w := range state.ended {
		d := p.definition(w.kind)
		if d == nil || w.outcome == setAside || s.latest < w.since || w.replyID == id || s.only != 0 && s.only != w.token ||
			slices.ContainsFunc(s.late, func(e ending) bool { return e.definition == d }) {
			continue
		}
		payload, matched, err := d.match(ctx, &w.storedWait, &s.event)
		if err != nil {
			return err
		}
		if matched {
			s.late = append(s.late, ending{definition: d, wait: &w.storedWait, at: s.time, outcome: w.outcome, payload: payload})
		}
	}
	return nil
}

func (p *pass) decideDeadline(s *step, state *keyState) error {
	for _, w := range state.open {
		if w.token != s.deadline.Token || w.revision != s.deadline.Revision {
			continue
		}
		d, outcome := p.definition(w.kind), TimedOut
		switch {
		case d == nil:
			return fmt.Errorf("kind %q isn't defined in this replica", w.kind)
		case s.deadline.Discarded:
			outcome = Cancelled
		case d.kind.OnTimeout == nil:
			return fmt.Errorf("kind %q has no OnTimeout", w.kind)
		}
		s.deadline.retried = w.parked && !s.deadline.Discarded
		s.ends = []ending{{definition: d, wait: &w.storedWait, revision: w.revision, at: max(w.deadline, w.begins()), outcome: outcome}}
	}
	return nil
}
