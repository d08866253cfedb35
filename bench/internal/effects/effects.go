// Package effects has the table that the benchmarks' handlers write to, which shows
// whether each message took effect once and in order.
package effects

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/waybill-go/waybill/bench/internal/rig"
)

// A key's row has the number of its last message. One that isn't the next marks it wrong for good.
const (
	create     = `CREATE TABLE effects (key int PRIMARY KEY, seq int NOT NULL, wrong bool NOT NULL DEFAULT false)`
	onConflict = ` ON CONFLICT (key) DO UPDATE SET seq = excluded.seq, wrong = effects.wrong OR effects.seq + 1 <> excluded.seq`

	// Upsert takes a key's number, and the message's number in that key.
	Upsert = `INSERT INTO effects (key, seq) VALUES ($1, $2)` + onConflict
	// UpsertMany takes an array of each, with no key twice.
	UpsertMany = `INSERT INTO effects (key, seq) SELECT * FROM unnest($1::int[], $2::int[])` + onConflict
)

// A Site is a service's schema, with the table in it.
type Site struct {
	Name string // of the schema, and of the service's group
	Pool *pgxpool.Pool
	DB   *sql.DB // on Pool
	drop func()
}

// NewSite has conns connections for the service, and one for Check.
func NewSite(postgres *rig.Postgres, conns int32) *Site {
	pool, drop := postgres.Schema(conns + 1)
	rig.Must(pool.Exec(context.Background(), create))
	s := SiteOn(pool)
	s.drop = drop
	return s
}

// SiteOn returns the site that pool is connected to. Only the one from NewSite can be dropped.
func SiteOn(pool *pgxpool.Pool) *Site {
	s := &Site{Pool: pool, DB: stdlib.OpenDBFromPool(pool)}
	rig.OK(pool.QueryRow(context.Background(), `SELECT current_schema()`).Scan(&s.Name))
	return s
}

// Drop closes the connections and deletes the schema.
func (s *Site) Drop() {
	rig.OK(s.DB.Close())
	s.drop()
}

// Check wants so many keys and no more, each with its messages up to seq, once and in order.
func (s *Site) Check(keys, seq int) error {
	const count = `SELECT count(*), count(*) FILTER (WHERE seq = $1 AND NOT wrong) FROM effects`
	var all, right int
	rig.OK(s.Pool.QueryRow(context.Background(), count, seq).Scan(&all, &right))
	if all != keys || right != keys {
		return fmt.Errorf("of %d keys, %d had effects, and %d had none lost, repeated or out of order", keys, all, right)
	}
	return nil
}
