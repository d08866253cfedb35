package pgserver

import (
	"context"
	"net/url"
	"os"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

// sharedPostgres is the server that the tests of one binary share.
var sharedPostgres struct {
	sync.Once
	server *Server
	err    error
}

// Schema returns the URL of an empty schema of the test's own. It is on the server in
// $WAYBILL_TEST_POSTGRES, or in a run with real Kafka on one that is started
// for the purpose. TestMain must then call CloseShared.
func Schema(t testing.TB) string {
	t.Helper()
	server, shared := os.Getenv(Env), &sharedPostgres
	if server == "" {
		if os.Getenv(testbed.KafkaEnv) == "" {
			expect.Env(t, Env)
		}
		shared.Do(func() { shared.server, shared.err = Start(context.WithoutCancel(t.Context())) })
		expect.OK(t, shared.err)
		server = shared.server.URL()
	}
	run := func(statement string) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), expect.Patience)
		defer cancel()
		conn := expect.Must(pgconn.Connect(ctx, server))(t)
		defer conn.Close(ctx)
		expect.OK(t, conn.Exec(ctx, statement).Close())
	}
	schema := testbed.Name()
	run("CREATE SCHEMA " + schema)
	t.Cleanup(func() { run("DROP SCHEMA " + schema + " CASCADE") })

	u := expect.Must(url.Parse(server))(t)
	query := u.Query()
	query.Set("search_path", schema)
	u.RawQuery = query.Encode()
	return u.String()
}

// CloseShared stops the server that Schema started, if it did.
func CloseShared() {
	if sharedPostgres.server != nil {
		sharedPostgres.server.Close()
	}
}

// ThenClose wraps m so that its Run ends with CloseShared. Pass it to goleak.VerifyTestMain.
func ThenClose(m *testing.M) interface{ Run() int } { return runThenClose{m} }

type runThenClose struct{ *testing.M }

func (m runThenClose) Run() int {
	defer CloseShared()
	return m.M.Run()
}
