package main

import (
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/waybill-go/waybill/bench/internal/effects"
	"github.com/waybill-go/waybill/bench/internal/rig"
)

// bareBatch is the inbox's default MaxBatch.
const bareBatch = 1000

// A bareService shows what the database allows. A wait is a row with one index, and there is
// no broker, no timer and no record of ended waits.
type bareService struct {
	*effects.Site
	write upsert
}

func newBare(postgres *rig.Postgres, write upsert) *bareService {
	s := &bareService{effects.NewSite(postgres, callers), write}
	rig.Must(s.Pool.Exec(ctx, `CREATE TABLE waits (key int PRIMARY KEY, deadline bigint NOT NULL)`))
	return s
}

func (s *bareService) start(orders []order) {
	s.inTransactions(callers, orders, 1, func(tx pgx.Tx, one []order) error {
		_, err := tx.Exec(ctx, `INSERT INTO waits VALUES ($1, $2)`, int32(one[0]), time.Now().Add(timeout).UnixMilli())
		return err
	})
}

func (s *bareService) prepare(orders []order) {
	rig.Must(s.Pool.Exec(ctx, `INSERT INTO waits SELECT unnest($1::int[]), $2`, orders, time.Now().Add(timeout).UnixMilli()))
}

// complete has as many transactions at once as Waybill, which has one for each partition.
func (s *bareService) complete(orders []order) {
	s.inTransactions(rig.Partitions, orders, bareBatch, func(tx pgx.Tx, batch []order) error {
		rows, _ := tx.Query(ctx, `DELETE FROM waits WHERE key = ANY($1) RETURNING key`, batch) // CollectRows has the error
		ended, err := pgx.CollectRows(rows, pgx.RowTo[order])
		if err != nil {
			return err
		}
		return s.write(ctx, tx, ended...)
	})
}

func (s *bareService) inTransactions(goroutines int, orders []order, size int, do func(pgx.Tx, []order) error) {
	inParallel(goroutines, orders, size, func(group []order) error {
		return pgx.BeginFunc(ctx, s.Pool, func(tx pgx.Tx) error { return do(tx, group) })
	})
}

func (s *bareService) close() { s.Drop() }
