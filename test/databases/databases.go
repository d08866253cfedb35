// Package databases gives a test an empty database of its own, of each kind that Waybill
// supports. SQLite is always there. The others need a server, and skip the test without one.
package databases

import (
	"database/sql"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib" // the driver "pgx"
	"go.uber.org/goleak"
	_ "modernc.org/sqlite" // the driver "sqlite"

	"github.com/waybill-go/waybill/internal/sqlstore"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/mysqlserver"
	"github.com/waybill-go/waybill/test/pgserver"
)

// Main is the body of a TestMain. After the tests it stops the server that they
// started, if any, and checks that no goroutine is left.
func Main(m *testing.M, options ...goleak.Option) {
	goleak.VerifyTestMain(pgserver.ThenClose(m), options...)
}

// A DB is an empty database, which is deleted when its test ends.
type DB struct {
	Dialect sqlstore.Kind
	// Driver and Source are the arguments of sql.Open.
	Driver, Source string
}

// Each runs a subtest on each kind of database.
func Each(t *testing.T, test func(*testing.T, DB)) {
	t.Run("SQLite", func(t *testing.T) { test(t, SQLite(t)) })
	EachServer(t, test)
}

// EachServer is Each without SQLite, for a test that needs two writers at once.
func EachServer(t *testing.T, test func(*testing.T, DB)) {
	t.Run("PostgreSQL", func(t *testing.T) { test(t, PostgreSQL(t)) })
	EachMySQL(t, test)
}

// EachMySQL runs a subtest on MySQL and on MariaDB.
func EachMySQL(t *testing.T, test func(*testing.T, DB)) {
	t.Run("MySQL", func(t *testing.T) { test(t, MySQL(t)) })
	t.Run("MariaDB", func(t *testing.T) { test(t, MariaDB(t)) })
}

// SQLite returns a file that isn't synced.
func SQLite(t testing.TB) DB {
	return DB{sqlstore.SQLite, "sqlite", filepath.Join(t.TempDir(), "shop.db") +
		"?_pragma=busy_timeout(60000)&_pragma=journal_mode(wal)&_pragma=synchronous(off)"}
}

// PostgreSQL returns a schema, as pgserver.Schema does.
func PostgreSQL(t testing.TB) DB { return DB{sqlstore.PostgreSQL, "pgx", pgserver.Schema(t)} }

// MySQL returns a database on the server in $WAYBILL_TEST_MYSQL. Its Source has no parameters.
func MySQL(t testing.TB) DB { return DB{sqlstore.MySQL, "mysql", mysqlserver.MySQL.Database(t)} }

// MariaDB returns a database on the server in $WAYBILL_TEST_MARIADB. Its Source has no parameters.
func MariaDB(t testing.TB) DB { return DB{sqlstore.MySQL, "mysql", mysqlserver.MariaDB.Database(t)} }

// Connect returns a pool, which is closed when the test ends.
func (d DB) Connect(t testing.TB) *sql.DB {
	db := expect.Must(sql.Open(d.Driver, d.Source))(t)
	t.Cleanup(func() { db.Close() })
	return db
}

// With returns d with more parameters, such as "a=1&b=2", in its Source.
func (d DB) With(parameters string) DB {
	if strings.Contains(d.Source, "?") {
		d.Source += "&" + parameters
	} else {
		d.Source += "?" + parameters
	}
	return d
}

// RunScript runs statements that have semicolons between them, as a migration tool would.
func (d DB) RunScript(t testing.TB, script string) {
	t.Helper()
	if d.Dialect == sqlstore.MySQL {
		d = d.With("multiStatements=true")
	}
	expect.Must(d.Connect(t).ExecContext(expect.Context(t), script))(t)
}

// Bind converts every ? in query to the database's own placeholder.
func (d DB) Bind(query string) string {
	for n := 1; d.Dialect == sqlstore.PostgreSQL && strings.Contains(query, "?"); n++ {
		query = strings.Replace(query, "?", "$"+strconv.Itoa(n), 1)
	}
	return query
}

// URL names the database as the command's --db does.
func (d DB) URL() string {
	switch d.Dialect {
	case sqlstore.SQLite:
		path, _, _ := strings.Cut(d.Source, "?")
		return "sqlite:" + path
	case sqlstore.MySQL:
		return "mysql://" + strings.NewReplacer("@tcp(", "@", ")/", "/").Replace(d.Source)
	default:
		return d.Source
	}
}
