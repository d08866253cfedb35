package durable

import (
	"errors"
	"slices"
	"time"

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
		p.timer.metLock.Store(true)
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
				row.source, row.replyID, row.replyOffset, row.replyTime = s.source(), idOf(&s.Message), s.Offset, e.at
				row.slot = slotOf(row.source, row.args)
			}
			ended = row.appendTo(ended)
		}
		if s.store {
			answers = s.appendAnswer(answers)
		} else if s.isStored() {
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
