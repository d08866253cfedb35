package outbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/waybill-go/waybill/internal/sqlstore"
)

// ErrInDoubt ends a relay that can't tell whether a batch was published. It
// takes a crash during a commit, and then a broker that has lost the batch's
// number, as Kafka does after 7 days. Call Settle to go on.
var ErrInDoubt = errors.New(`a batch may or may not have been published (run "waybill parked settle", or call Settle)`)

// A batchRecord is what the database knows of a batch while exactlyOnce commits it to the
// broker. After a crash, the next leader of any of its destinations uses it to find out
// whether the batch was published.
type batchRecord struct {
	owner        string // the first of the destinations, whose row in the relays table has the record
	destinations []string
	rowIDs       string // a JSON array, or "" once the batch is finished
	number       int64
	group, topic string // where the broker keeps the number, as an offset
	inDoubt      bool
	places       batchPlaces
}

// A batchTable reads and writes the batchRecords in the relays table.
type batchTable struct{ selectAll, update, clear, setInDoubt sqlstore.Statement }

func newBatchTable(s *sqlstore.Store, t tables) batchTable {
	return batchTable{
		selectAll: s.Statement(`SELECT destination, coalesce(batch_rows, ''), batch_destinations, batch_number, batch_group, batch_topic, in_doubt,
			coalesce(batch_places, '{}') FROM ` + t.relays),
		update: s.Statement(`UPDATE ` + t.relays + ` SET batch_rows = ?, batch_destinations = ?, batch_number = ?, batch_group = ?, batch_topic = ?,
			batch_places = ? WHERE destination = ?`),
		clear:      s.Statement(`UPDATE ` + t.relays + ` SET batch_rows = NULL, batch_places = NULL, in_doubt = FALSE WHERE destination = ? AND batch_number = ?`),
		setInDoubt: s.Statement(`UPDATE ` + t.relays + ` SET in_doubt = TRUE WHERE destination = ?`),
	}
}

func (b batchTable) read(tx sqlstore.Tx) (records []batchRecord, err error) {
	var (
		r                    batchRecord
		destinations, places []byte
		damaged              error
	)
	err = tx.ForEachRow([]any{&r.owner, &r.rowIDs, &destinations, &r.number, &r.group, &r.topic, &r.inDoubt, &places}, func() {
		r.destinations, r.places = nil, batchPlaces{} // or Unmarshal would overwrite those of the record before
		damaged = errors.Join(damaged, json.Unmarshal(destinations, &r.destinations), json.Unmarshal(places, &r.places))
		records = append(records, r)
	}, b.selectAll)
	return records, errors.Join(err, damaged)
}

func (b batchTable) save(tx sqlstore.Tx, r batchRecord) error {
	places, _ := json.Marshal(r.places) // numbers and strings can't fail
	return tx.Exec(b.update, r.rowIDs, sqlstore.JSONList(r.destinations), r.number, r.group, r.topic, string(places), r.owner)
}

// recoverBatches finds out what became of the batches that earlier terms left unfinished.
func (t *leaderTerm) recoverBatches(ctx context.Context) error {
	for _, record := range t.batchRecords {
		target := t.recoveryTarget(record)
		if record.rowIDs == "" || target == nil {
			continue
		}
		if err := target.publisher.recoverBatch(ctx, record); err != nil {
			return err
		}
	}
	return nil
}

// recoveryTarget returns the target that recovers a batch, or nil if this term leads none of
// the batch's destinations. It prefers one with transactions, since any other would send
// the batch again. Among equals it prefers one of the batch's own destinations.
func (t *leaderTerm) recoveryTarget(record batchRecord) *activeTarget {
	own := slices.IndexFunc(record.destinations, func(name string) bool { return t.activeTargets[name] != nil })
	if own < 0 {
		return nil
	}
	for _, name := range slices.Concat(record.destinations, t.destinations) {
		if target := t.activeTargets[name]; target != nil && target.isExactlyOnce() {
			return target
		}
	}
	return t.activeTargets[record.destinations[own]]
}

// finishBatch clears a batch's record, and deletes its rows if they were published.
func (t *leaderTerm) finishBatch(ctx context.Context, record batchRecord, published bool) error {
	return t.writeAsLeader(ctx, "delete sent rows", func(tx sqlstore.Tx) error { return t.finishBatchIn(tx, record, published) })
}

func (o *Outbox) finishBatchIn(tx sqlstore.Tx, record batchRecord, published bool) error {
	if published {
		if err := o.queue.Delete(tx, record.rowIDs); err != nil {
			return err
		}
	}
	return tx.Exec(o.batches.clear, record.owner, record.number)
}

// markInDoubt marks a batch whose number the broker doesn't have, and returns ErrInDoubt. It
// first checks that the term and the record are current. If they aren't, the broker has
// the number of a later batch, and nothing is lost.
func (t *leaderTerm) markInDoubt(ctx context.Context, record batchRecord) error {
	err := t.writeAsLeader(ctx, "mark the batch as in doubt", func(tx sqlstore.Tx) error {
		current, err := t.batches.read(tx)
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(current, func(r batchRecord) bool {
			return r.owner == record.owner && r.number == record.number && r.rowIDs != ""
		}) {
			return errors.New("another relay has recovered it")
		}
		return tx.Exec(t.batches.setInDoubt, record.owner)
	})
	if err != nil {
		return err
	}
	return fmt.Errorf("%w: it is for destination %q, and group %q has lost its number for topic %q", ErrInDoubt, record.owner, record.group, record.topic)
}
