package durable

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/waybill-go/waybill/internal/sqlstore"
)

// errWaitEnded says that a wait has ended while a message was being stored for it.
var errWaitEnded = errors.New("a wait has ended meanwhile")

// offer stores those events as answers that match an open wait, or may.
func (r *runner) offer(ctx context.Context, events []*event) error {
	var lanes []int64
	for _, e := range events {
		lanes = append(lanes, e.lane)
	}
	for {
		var states keyStates
		err := r.read(ctx, func(tx sqlstore.Tx) (err error) {
			states, err = r.rows.lookUp(tx, lanes)
			return err
		})
		if err != nil {
			return err
		}
		var answers []any
		laneOf := map[int64]int64{} // by the token of each wait with an answer
		for _, e := range events {
			if w := r.firstCandidate(ctx, states.add(e.lane), e); w != nil {
				found := *e
				found.only, laneOf[w.token] = w.token, w.lane
				answers = found.appendAnswer(answers)
			}
		}
		if len(answers) == 0 {
			return nil
		}
		if err := r.update(ctx, func(tx sqlstore.Tx) error { return r.storeOffers(tx, answers, laneOf) }); !errors.Is(err, errWaitEnded) {
			return err
		}
	}
}

// firstCandidate returns a wait that e matches, or for which that can't be told here. settle then parks it or leaves it.
func (r *runner) firstCandidate(ctx context.Context, state *keyState, e *event) *openWait {
	ctx, cancel := context.WithTimeout(ctx, operationTimeout)
	defer cancel()
	for _, w := range state.open {
		if !state.covers(w, e) || state.sawParked(w, e) {
			continue
		}
		d := r.definition(w.kind)
		if d == nil {
			return w
		}
		if _, matched, err := d.match(ctx, &w.storedWait, e); matched || err != nil {
			return w
		}
	}
	return nil
}

// storeOffers checks afterwards that the waits are still open. Otherwise the same answer
// may just have been released, and would count twice.
func (r *runner) storeOffers(tx sqlstore.Tx, answers []any, laneOf map[int64]int64) error {
	if err := r.rows.offerAnswers.Insert(tx, answers); err != nil {
		return err
	}
	states, err := r.rows.lookUpOpen(tx, slices.Collect(maps.Values(laneOf)))
	for token, lane := range laneOf {
		if !slices.ContainsFunc(states.add(lane).open, func(w *openWait) bool { return w.token == token }) {
			return cmp.Or(err, errWaitEnded)
		}
	}
	return err
}
