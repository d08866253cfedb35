package rig

import (
	"context"
	"os"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/waybill-go/waybill/test/pgserver"
)

// Postgres is the server that the environment names, or else one that starts when it is first needed.
type Postgres struct{ server *pgserver.Server }

// Schema returns a pool of conns connections to a new schema, and a function that drops both.
func (p *Postgres) Schema(conns int32) (pool *pgxpool.Pool, drop func()) {
	ctx, url := context.Background(), os.Getenv(pgserver.Env)
	if url == "" {
		if p.server == nil {
			p.server = Must(pgserver.Start(ctx))
		}
		url = p.server.URL()
	}
	cfg, schema := Must(pgxpool.ParseConfig(url)), pgx.Identifier{Name()}.Sanitize()
	cfg.ConnConfig.RuntimeParams["search_path"] = schema
	cfg.ConnConfig.RuntimeParams["synchronous_commit"] = "on"
	cfg.MaxConns = conns
	pool = Must(pgxpool.NewWithConfig(ctx, cfg))
	Must(pool.Exec(ctx, "CREATE SCHEMA "+schema))
	// The connections are all opened now, so that no round pays for logging in.
	for range conns {
		defer Must(pool.Acquire(ctx)).Release()
	}
	return pool, func() {
		defer pool.Close()
		Must(pool.Exec(ctx, "DROP SCHEMA "+schema+" CASCADE"))
	}
}

// Close stops the server, if it was started here.
func (p *Postgres) Close() {
	if p.server != nil {
		p.server.Close()
	}
}
