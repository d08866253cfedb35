package inbox

import (
	"context"
	"database/sql"
	"errors"
	"maps"
	"slices"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/sqlstore"
)

// A positionTable has the statements on the table of positions.
type positionTable struct {
	store                                   *sqlstore.Store
	read, readOffsets, insert, swap, update sqlstore.Statement
}

func newPositionTable(s *sqlstore.Store, t tables) positionTable {
	return positionTable{
		store:       s,
		read:        s.Statement(`SELECT next_offset, log_id, log_epoch, revision FROM ` + t.positions + ` WHERE id = ?`),
		readOffsets: s.WhereIn(`SELECT id, next_offset FROM `+t.positions, "id", ""),
		insert: s.Statement(`INSERT INTO ` + t.positions + ` (id, consumer_group, topic, topic_partition, next_offset, log_id, log_epoch, revision)
			VALUES (?, ?, ?, ?, ?, ?, ?, 0)`),
		swap:   s.Statement(`UPDATE ` + t.positions + ` SET revision = ? WHERE id = ? AND revision = ?`),
		update: s.Statement(`UPDATE ` + t.positions + ` SET next_offset = ?, log_id = ?, log_epoch = ?, revision = ? WHERE id = ? AND revision = ?`),
	}
}

// A position is a partition's row.
type position struct {
	broker.Position
	revision
}

func (t positionTable) scan(tx sqlstore.Tx, id int64) (position, error) {
	p := position{revision: revision{swap: t.swap, row: id}}
	err := tx.QueryRow(t.read, id).Scan(&p.Offset, &p.Log.ID, &p.Log.Epoch, &p.value)
	return p, err
}

// load returns a partition's row, or sql.ErrNoRows.
func (t positionTable) load(ctx context.Context, from source, partition int32) (p position, err error) {
	err = t.store.Read(ctx, func(tx sqlstore.Tx) (err error) {
		p, err = t.scan(tx, from.positionID(partition))
		return err
	})
	return p, err
}

// offsets returns a group's positions in those partitions that have a row.
func (t positionTable) offsets(tx sqlstore.Tx, group string, partitions []broker.Partition) (broker.Offsets, error) {
	byID := map[int64]broker.Partition{}
	for _, p := range partitions {
		byID[newSource(group, p.Topic).positionID(p.ID)] = p
	}
	var id, offset int64
	found := broker.Offsets{}
	return found, tx.ForEachRow([]any{&id, &offset}, func() { found[byID[id]] = offset }, t.readOffsets, sqlstore.JSONList(slices.Collect(maps.Keys(byID))))
}

// create inserts a partition's row, unless another replica just has.
func (t positionTable) create(ctx context.Context, from source, partition int32, start broker.Position) (p position, err error) {
	err = t.store.Write(ctx, func(tx sqlstore.Tx) (err error) {
		if p, err = t.scan(tx, from.positionID(partition)); !errors.Is(err, sql.ErrNoRows) {
			return err
		}
		p.Position = start
		return tx.Exec(t.insert, p.row, sqlstore.ToValidText(from.group), from.topic, partition, p.Offset, p.Log.ID, p.Log.Epoch)
	})
	return p, err
}

// move stores a position in the row that tx has claimed.
func (t positionTable) move(tx sqlstore.Tx, claimed *revision, to broker.Position) error {
	last := claimed.renew()
	return changeOne(tx, t.update, to.Offset, to.Log.ID, to.Log.Epoch, claimed.value, claimed.row, last)
}
