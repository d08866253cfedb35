package durable

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/sqlstore"
	"github.com/waybill-go/waybill/internal/wait"
)

// endingLanes returns the lanes of the waits that the pass ends, by kind.
func (p *pass) endingLanes() map[string][]int64 {
	lanes := map[string][]int64{}
	for _, s := range p.steps {
		for _, e := range s.ends {
			lanes[e.wait.kind] = append(lanes[e.wait.kind], s.lane)
		}
	}
	return lanes
}

// lock settles the race for each row. A step whose wait has changed, or is in the hands of another
// transaction, ends nothing for now: the timer comes back to it. So it holds up no other key.
func (p *pass) lock() error {
	var row [2]int64
	locked := make(map[[2]int64]bool, len(p.steps))
	for kind, lanes := range p.endingLanes() {
		if err := p.tx.ForEachRow([]any{&row[0], &row[1]}, func() { locked[row] = true }, p.rows.lockOpen, sqlstore.JSONList(lanes), kind); err != nil {
			return err
		}
	}
	for _, s := range p.steps {
		if !slices.ContainsFunc(s.ends, func(e ending) bool { return !locked[[2]int64{e.wait.token, e.revision}] }) {
			continue
		}
		if s.deadline != nil && s.deadline.retried { // without its message, it would count as discarded
			return errors.New("another transaction is changing the wait")
		}
		s.ends, s.store = nil, s.deadline == nil
	}
	return nil
}

// write changes the tables as the pass has decided.
func (p *pass) write() error {
	if err := p.lock(); err != nil {
		return err
	}
	for kind, lanes := range p.endingLanes() {
		if err := p.tx.Exec(p.rows.deleteOpen, sqlstore.JSONList(lanes), kind); err != nil {
			return err
		}
	}
	var (
		ended   = make([]any, 0, endedWidth*len(p.steps))
		answers []any
		done    []int64
	)
	now := time.Now().UnixMilli()
	for _, s := range p.steps {
		for _, e := range s.ends {
			row := endedWait{storedWait: *e.wait, outcome: e.outcome, ended: now}
			if s.deadline == nil {
				row.source, row.replyID, row.replyOffset, row.replyTime = s.source(), idOf(&s.Message), s.Offset, s.time
			}
			ended = row.appendTo(ended)
		}
		if s.store {
			answers = s.appendAnswer(answers)
		} else if s.stored {
			done = append(done, idOf(&s.Message))
		}
	}
	if len(done) > 0 {
		if err := p.tx.Exec(p.rows.deleteAnswers, sqlstore.JSONList(done)); err != nil {
			return err
		}
	}
	if err := p.rows.addEnded.Insert(p.tx.Tx, ended); err != nil {
		return err
	}
	p.tx.AfterCommit(p.count)
	return p.rows.storeAnswers.Insert(p.tx.Tx, answers)
}

func (p *pass) count() {
	for _, s := range p.steps {
		for _, e := range s.ends {
			e.definition.ended[e.outcome].Add(1)
		}
		for _, e := range s.late {
			e.definition.late.Add(1)
		}
		if s.store && s.origin != released {
			wait.Signal(p.wakeTracker)
		}
	}
}

// call runs the kinds' functions.
func (p *pass) call(ctx context.Context, tx *sql.Tx) error {
	if _, _, err := p.tx.HandOver(ctx); err != nil {
		return err
	}
	batches := map[string][]Reply{}
	times := logTimes{earliest: never, byKey: make(map[string]int64, len(p.steps))}
	for _, s := range p.steps {
		for _, e := range s.ends {
			if e.outcome == Replied && e.definition.kind.OnReplies != nil {
				reply := e.reply(s)
				if batches[e.wait.kind] == nil {
					batches[e.wait.kind] = make([]Reply, 0, len(p.steps))
				}
				batches[e.wait.kind] = append(batches[e.wait.kind], reply)
				times.earliest, times.byKey[reply.Wait.Key] = min(times.earliest, s.time), s.time
			} else if err := e.call(ctx, tx, s); err != nil {
				return err
			}
		}
		for _, e := range s.late {
			if onLate := e.definition.kind.OnLate; onLate != nil {
				if err := onLate(beginAt(ctx, s.time), tx, e.reply(s), e.outcome); err != nil {
					return fmt.Errorf("OnLate of %q: %w", e.wait.kind, err)
				}
			}
		}
	}
	for _, kind := range slices.Sorted(maps.Keys(batches)) {
		if err := p.defined()[kind].kind.OnReplies(context.WithValue(ctx, logTimesKey{}, times), tx, batches[kind]); err != nil {
			return fmt.Errorf("OnReplies of %q: %w", kind, err)
		}
	}
	return nil
}

func (e *ending) call(ctx context.Context, tx *sql.Tx, s *step) error {
	switch e.outcome {
	case Replied:
		if err := e.definition.kind.OnReply(beginAt(ctx, s.time), tx, e.reply(s)); err != nil {
			return fmt.Errorf("OnReply of %q: %w", e.wait.kind, err)
		}
	case TimedOut:
		if err := e.definition.kind.OnTimeout(beginAt(ctx, s.time), tx, e.wait.row(s.key)); err != nil {
			return fmt.Errorf("OnTimeout of %q: %w", e.wait.kind, err)
		}
	}
	return nil
}

func (e *ending) reply(s *step) Reply { return Reply{s.Message, e.payload, e.wait.row(s.key)} }

// beginAt returns the context in which a wait begins at a time in the log.
func beginAt(ctx context.Context, at int64) context.Context {
	return context.WithValue(ctx, logTimesKey{}, logTimes{earliest: at})
}

// parking is called as the inbox parks m. The timer leaves a key alone while it has a parked message. If it
// then finds that message's flag still set, an operator has discarded it.
func (r *runner) parking(tx sqlstore.Tx, m broker.Message) (broker.Message, error) {
	e, lane := unseal(m), r.lane(m.Key)
	if m.Topic == deadlineTopic {
		d, err := parseDeadline(m.Value)
		if err != nil {
			return m, err
		}
		flag := r.store.Statement(`UPDATE ` + r.tables.open + ` SET parked = TRUE WHERE lane = ? AND kind = ? AND token + 0 = ? AND revision = ?`)
		return m, tx.Exec(flag, lane, d.Kind, d.Token, d.Revision)
	}
	id := idOf(&e.Message)
	if e.origin == released {
		if err := tx.Exec(r.store.Statement(`UPDATE `+r.tables.answers+` SET parked = TRUE WHERE id = ?`), id); err != nil {
			return m, err
		}
	}
	// A look-back for the open waits must not bring back what an operator replaces or discards.
	states, err := r.rows.lookUpOpen(tx, []int64{lane})
	if err != nil {
		return m, err
	}
	var seen []any
	for _, w := range states.add(lane).open {
		seen = (&endedWait{storedWait: w.storedWait, outcome: setAside, ended: time.Now().UnixMilli(), source: id}).appendTo(seen)
	}
	return e.seal(), r.rows.addEnded.Insert(tx, seen)
}
