package mysqlserver

import (
	"context"
	"database/sql"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

// Database returns the data source name of an empty database of the test's own, on the
// server in p's variable. Its default collation is the least helpful: latin1, and blind to case.
func (p Product) Database(t testing.TB) string {
	t.Helper()
	server := expect.Env(t, p.Env)
	run := func(statement string) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), expect.Patience)
		defer cancel()
		expect.OK(t, execute(ctx, server, statement))
	}
	config := expect.Must(mysql.ParseDSN(server))(t)
	config.DBName = testbed.Name()
	run("CREATE DATABASE " + config.DBName + " COLLATE latin1_swedish_ci")
	t.Cleanup(func() { run("DROP DATABASE " + config.DBName) })
	return config.FormatDSN()
}

// execute runs a statement on a connection of its own.
func execute(ctx context.Context, source, statement string) error {
	db, err := sql.Open("mysql", source)
	if err != nil {
		return err
	}
	defer db.Close()
	_, err = db.ExecContext(ctx, statement)
	return err
}
