package testbed

import (
	"context"
	"net/url"
	"os"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/waybill-go/waybill/internal/testbed/pgserver"
)

// sharedPostgres is the server that the tests of one binary share.
var sharedPostgres struct {
	sync.Once
	server *pgserver.Server
	err    error
}

// Postgres returns the URL of an empty schema of the test's own. It is on the server in
// $WAYBILL_TEST_POSTGRES, or in a run with real Kafka on one that is started
// for the purpose. TestMain must then call ClosePostgres.
func Postgres(t testing.TB) string {
	t.Helper()
	server, shared := os.Getenv(pgserver.Env), &sharedPostgres
	if server == "" {
		if os.Getenv(KafkaEnv) == "" {
			Require(t, pgserver.Env)
		}
		shared.Do(func() { shared.server, shared.err = pgserver.Start(context.WithoutCancel(t.Context())) })
		OK(t, shared.err)
		server = shared.server.URL()
	}
	run := func(statement string) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), Patience)
		defer cancel()
		conn := Must(pgconn.Connect(ctx, server))(t)
		defer conn.Close(ctx)
		OK(t, conn.Exec(ctx, statement).Close())
	}
	schema := Name()
	run("CREATE SCHEMA " + schema)
	t.Cleanup(func() { run("DROP SCHEMA " + schema + " CASCADE") })

	u := Must(url.Parse(server))(t)
	query := u.Query()
	query.Set("search_path", schema)
	u.RawQuery = query.Encode()
	return u.String()
}

// ClosePostgres stops the server that Postgres started, if it did.
func ClosePostgres() {
	if sharedPostgres.server != nil {
		sharedPostgres.server.Close()
	}
}

// ThenClosePostgres returns tests that end with ClosePostgres, for a leak check to run.
func ThenClosePostgres(m *testing.M) interface{ Run() int } { return thenClosePostgres{m} }

type thenClosePostgres struct{ *testing.M }

func (m thenClosePostgres) Run() int {
	defer ClosePostgres()
	return m.M.Run()
}
