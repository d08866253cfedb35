package outbox

import (
	"context"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/wait"
)

// roundTime ends a round that a busy key would draw out. It bounds what a crash
// doubles, and how long newer rows wait for the next batch.
const roundTime = 500 * time.Millisecond

// plain sends at least once. A lane has one message in flight at a time: a backend
// can fail one message and store the next, and only a transaction could undo that.
type plain struct {
	*turn
	broker broker.Broker
	stop   context.Context // once it ends, no further message leaves
}

func (*plain) ready(context.Context) error { return nil }
func (*plain) hangUp(context.Context)      {}

// settle drops the note of a transactional relay's last batch, whose rows are then sent again.
func (p *plain) settle(ctx context.Context, n note) error { return p.closeNote(ctx, n, false) }

func (p *plain) send(ctx context.Context, rows []*row) error {
	round, cancel := context.WithTimeout(p.stop, roundTime)
	defer cancel()
	answers, flying := make(chan answer, len(rows)), 0
	produce := func(i int) {
		flying++
		p.broker.Produce(&rows[i].message, rows[i].route, func(err error) { answers <- answer{i, err} })
	}
	next, last := make([]int, len(rows)), map[int64]int{} // next[i] follows i in its lane, or is 0
	for i, r := range rows {
		if before, waits := last[r.lane]; waits {
			next[before] = i
		} else {
			produce(i)
		}
		last[r.lane] = i
	}
	// There is no time-out: what the backend has queued can't be withdrawn, so another try would only double it.
	var sent []*row
	for ; flying > 0; flying-- {
		a, err := wait.For(ctx, answers)
		if err != nil {
			return err
		}
		r := rows[a.index]
		if r.err = a.err; r.err != nil {
			continue
		}
		if r.sent, sent = true, append(sent, r); next[a.index] > 0 && round.Err() == nil {
			produce(next[a.index])
		}
	}
	if len(sent) > 0 {
		err := p.guarded(ctx, "delete sent rows", func(tx session) error { return tx.exec(p.sql.remove, idsOf(sent)) })
		if err != nil {
			return err
		}
	}
	return p.stop.Err()
}
