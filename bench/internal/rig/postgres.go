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

// URL starts the server if there is none yet.
func (p *Postgres) URL() string {
	if url := os.Getenv(pgserver.Env); url != "" {
		return url
	}
	if p.server == nil {
		p.server = Must(pgserver.Start(context.Background()))
	}
	return p.server.URL()
}

// Schema returns a pool of conns connections to a new schema, and a function that drops both.
func (p *Postgres) Schema(conns int32) (pool *pgxpool.Pool, drop func()) {
	name := Name()
	ctx, schema := context.Background(), pgx.Identifier{name}.Sanitize()
	pool = p.Connect(name, conns)
	Must(pool.Exec(ctx, "CREATE SCHEMA "+schema))
	return pool, func() {
		pool.Close() // a peer may have done so already
		conn := Must(pgx.Connect(ctx, p.URL()))
		defer conn.Close(ctx)
		Must(conn.Exec(ctx, "DROP SCHEMA "+schema+" CASCADE"))
	}
}

// Connect returns a pool of conns connections to the schema, whose commits are durable.
func (p *Postgres) Connect(schema string, conns int32) *pgxpool.Pool {
	ctx, cfg := context.Background(), Must(pgxpool.ParseConfig(p.URL()))
	cfg.ConnConfig.RuntimeParams["search_path"] = pgx.Identifier{schema}.Sanitize()
	cfg.ConnConfig.RuntimeParams["synchronous_commit"] = "on"
	cfg.MaxConns = conns
	pool := Must(pgxpool.NewWithConfig(ctx, cfg))
	// The connections are all opened now, so that no round pays for logging in.
	for range conns {
		defer Must(pool.Acquire(ctx)).Release()
	}
	return pool
}

// Close stops the server, if it was started here.
func (p *Postgres) Close() {
	if p.server != nil {
		p.server.Close()
	}
}
