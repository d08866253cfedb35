package main

import (
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/waybill-go/waybill/await/durable"
	"github.com/waybill-go/waybill/consumer/inbox"
	"github.com/waybill-go/waybill/sender/outbox"
	"github.com/waybill-go/waybill/test/databases"
	"github.com/waybill-go/waybill/test/expect"
)

// A shell without a broker is enough for a command that needs only a database.
func shellOnDatabase(t *testing.T, url string) *shell {
	t.Parallel()
	return &shell{T: t, dir: t.TempDir(), db: url}
}

func TestTablesAreFoundAndNeverCreated(t *testing.T) {
	databases.Each(t, func(t *testing.T, d databases.DB) {
		s, db, ctx := shellOnDatabase(t, d.URL()), d.Connect(t), expect.Context(t)
		const table = `Other's"box`
		expect.Must(outbox.Setup(ctx, db, outbox.Config{Dialect: d.Dialect, Table: table}))(t)
		s.exits(1, `no inbox "waybill_inbox" and no outbox "waybill_outbox"`, "parked list")
		_, err := inbox.Open(ctx, db, inbox.Config{Dialect: d.Dialect})
		expect.Says(t, err, "missing")
		s.exits(1, "no batch is in doubt", "parked settle --table "+table)
		s.exits(1, "no inbox", "parked show inbox:1 --table "+table)

		expect.Must(inbox.Setup(ctx, db, inbox.Config{Dialect: d.Dialect}))(t)
		expect.Equal(t, s.exits(0, "0 parked", "parked list"), "")
	})
}

func TestASchemaAndALoginOnAServer(t *testing.T) {
	databases.EachServer(t, func(t *testing.T, d databases.DB) {
		s, u := shellOnDatabase(t, ""), expect.Must(url.Parse(d.URL()))(t)
		expect.Must(outbox.Setup(t.Context(), d.Connect(t), outbox.Config{Dialect: d.Dialect}))(t)
		settings := u.Query()
		schema := settings.Get("search_path")
		settings.Del("search_path")
		if schema == "" {
			u.Scheme, schema, u.Path = "mariadb", u.Path[1:], ""
		}
		u.RawQuery = settings.Encode()
		s.exits(0, "0 parked", "parked list --schema "+schema+" --db "+u.String())
		u.User = url.UserPassword(u.User.Username(), "hunter2")
		s.exits(1, "connect to the database", "parked list --db "+u.String())
		expect.Equal(t, strings.Contains(s.stderr, "hunter2"), false)
	})
}

func TestAnOutboxOfVersionOneIsLeftAsItIs(t *testing.T) {
	d := databases.SQLite(t)
	s, db := shellOnDatabase(t, d.URL()), d.Connect(t)
	expect.Must(db.ExecContext(t.Context(), string(expect.Must(os.ReadFile("../../test/outbox/testdata/v1-sqlite.sql"))(t))))(t)
	s.exits(1, "has version 1", "parked retry --all")
	var version int
	expect.OK(t, db.QueryRowContext(t.Context(), `SELECT version FROM waybill_outbox_state`).Scan(&version))
	expect.Equal(t, version, 1)
}

// If this fails, a release has a new version, and the command would upgrade tables of the one before.
func TestTheCommandKnowsTheNewestVersions(t *testing.T) {
	db := database{databases.SQLite(t).Connect(t), outbox.SQLite}
	expect.Must(outbox.Setup(t.Context(), db.DB, outbox.Config{Dialect: db.kind}))(t)
	expect.Must(inbox.Setup(t.Context(), db.DB, inbox.Config{Dialect: db.kind}))(t)
	expect.Must(durable.Setup(t.Context(), db.DB, durable.Config{Dialect: db.kind, Group: "shop"}))(t)
	for _, kind := range tableKinds {
		expect.Equal(t, expect.Must(kind.storedVersion(t.Context(), db, "", "waybill_"+kind.name))(t), kind.version)
	}
}

func TestASQLitePathIsTakenAsItIsAndCreatesNothing(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "a b#%41.db")
	_, err := dbFlag{"sqlite:" + path}.open(t.Context())
	expect.Is(t, err, os.ErrNotExist)
	expect.Equal(t, len(expect.Must(os.ReadDir(dir))(t)), 0)
	expect.OK(t, os.WriteFile(path, nil, 0o600))
	for _, scheme := range []string{"sqlite:", "sqlite://"} {
		expect.OK(t, expect.Must(dbFlag{scheme + path}.open(t.Context()))(t).Close())
	}
	expect.Equal(t, len(expect.Must(os.ReadDir(dir))(t)), 1)
}

func TestTheFormsOfAServersURLAreTaken(t *testing.T) {
	for address, open := range map[string]func(*url.URL, string) (database, error){
		"postgres://u:p%40%2F@127.0.0.1:1,127.0.0.1:2/db": openPostgres,
		"postgresql://u:p%40%2F@/db?host=/run/none":       openPostgres,
		"mysql://u:p%40%2F@[::1]:1/db?tls=true":           openMySQL,
		"mariadb:///db?socket=/run/none&password=p%40/":   openMySQL,
	} {
		db := expect.Must(openServer(address, func(u *url.URL, password string) (database, error) {
			expect.Equal(t, password, "p@/")
			return open(u, password)
		}))(t)
		expect.OK(t, db.Close()) // it hasn't connected
	}
}

func TestNoErrorQuotesADatabasesPassword(t *testing.T) {
	server := expect.Must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))(t)
	defer server.Close()
	go func() { // it hangs up on every client
		for conn, err := server.Accept(); err == nil; conn, err = server.Accept() {
			conn.Close()
		}
	}()
	for _, scheme := range []string{"postgres", "mysql"} {
		for form, says := range map[string]string{
			"://u:hunter2@HOST/db":                           "connect",
			"://u:a@hunter2@HOST/db":                         "connect",
			"://HOST/db?user=u&password=hunter2":             "connect",
			"://u:hunter2@HOST/db?sslmode=bad&timeout=bad":   "URL",
			"://HOST/db?password=hunter2&sslmode=x&tls=nope": "URL",
			"://HOST/hunter2@HOST/db":                        "percent-encode",
			"://u:a#hunter2@HOST/db":                         "percent-encode",
			"://u:%hunter2@HOST/db":                          "percent-encode",
			"://u:hunter2@tcp(HOST)/db":                      "percent-encode",
			"://HOST/db&password=hunter2":                    "percent-encode",
			":u:hunter2@HOST/db":                             "percent-encode",
			"=HOST password=hunter2":                         "must begin with",
		} {
			_, err := dbFlag{scheme + strings.ReplaceAll(form, "HOST", server.Addr().String())}.open(expect.Context(t))
			if err == nil || strings.Contains(err.Error(), "hunter2") || !strings.Contains(err.Error(), says) {
				t.Errorf("%s%s: %v, want %q and no password", scheme, form, err, says)
			}
		}
	}
}
