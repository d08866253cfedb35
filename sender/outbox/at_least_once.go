package outbox

import (
	"context"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/sqlstore"
	"github.com/waybill-go/waybill/internal/wait"
)

// atLeastOnce is the publisher that works without broker transactions. An ordering key
// has one message in flight at a time, because a backend can fail one message and store
// the next, and only a transaction could undo that.
type atLeastOnce struct {
	term    *leaderTerm
	broker  broker.Broker
	termCtx context.Context // once it ends, no further message is produced
}

func (*atLeastOnce) connect(context.Context) error { return nil }
func (*atLeastOnce) disconnect(context.Context)    {}

// recoverBatch drops the record that an exactly-once relay left, so its rows are sent again.
func (p *atLeastOnce) recoverBatch(ctx context.Context, record batchRecord) error {
	return p.term.finishBatch(ctx, record, false)
}

func (p *atLeastOnce) publish(ctx context.Context, rows []*row) error {
	timeLimit, cancel := context.WithTimeout(p.termCtx, batchTimeLimit)
	defer cancel()
	results, inFlight := make(chan produceResult, len(rows)), 0
	produce := func(i int) {
		inFlight++
		p.broker.Produce(&rows[i].message, rows[i].route, func(err error) { results <- produceResult{i, err} })
	}
	// next[i] is the index of the row that follows row i in its ordering key, or 0 if none does.
	next, latest := make([]int, len(rows)), map[int64]int{}
	for i, r := range rows {
		if previous, ok := latest[r.orderingKey]; ok {
			next[previous] = i
		} else {
			produce(i)
		}
		latest[r.orderingKey] = i
	}
	// This wait has no time-out. What the backend has queued can't be withdrawn, so another try would only double it.
	var sent []*row
	for ; inFlight > 0; inFlight-- {
		result, err := wait.For(ctx, results)
		if err != nil {
			return err
		}
		r := rows[result.index]
		r.err = result.err
		if r.err != nil {
			continue
		}
		r.sent = true
		sent = append(sent, r)
		if next[result.index] > 0 && timeLimit.Err() == nil {
			produce(next[result.index])
		}
	}
	if len(sent) > 0 {
		err := p.term.writeAsLeader(ctx, "delete sent rows", func(tx sqlstore.Tx) error { return p.term.queue.Delete(tx, idsOf(sent)) })
		if err != nil {
			return err
		}
	}
	return p.termCtx.Err()
}
