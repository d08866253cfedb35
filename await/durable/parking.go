package durable

import (
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/sqlstore"
)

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
		seen = (&endedWait{storedWait: w.storedWait, outcome: setAside, ended: time.Now().UnixMilli(), slot: id}).appendTo(seen)
	}
	return e.seal(), r.rows.addEnded.Insert(tx, seen)
}
