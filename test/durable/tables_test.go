package durable_test

import (
	"errors"
	"os"
	"testing"

	"github.com/waybill-go/waybill/await/durable"
	"github.com/waybill-go/waybill/consumer/inbox"
	"github.com/waybill-go/waybill/test/databases"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

// Users' databases have these tables, so a change needs a new version.
func TestTheDDLIsThatOfVersionOne(t *testing.T) {
	for driver, dialect := range map[string]durable.Dialect{"pgx": durable.PostgreSQL, "sqlite": durable.SQLite, "mysql": durable.MySQL} {
		want := expect.Must(os.ReadFile("testdata/v1-" + driver + ".sql"))(t)
		expect.Equal(t, expect.Must(durable.DDL(durable.Config{Dialect: dialect}))(t), string(want))
	}
}

func TestTablesFromAMigrationToolWorkAndBelongToOneGroup(t *testing.T) {
	onEachDatabase(t, func(f *fixture) {
		_, err := durable.Open(f.ctx, f.db, f.cfg)
		expect.Says(f, err, "missing")
		f.RunScript(f, string(expect.Must(os.ReadFile("testdata/v1-"+f.Driver+".sql"))(f)))
		f.RunScript(f, expect.Must(inbox.DDL(inbox.Config{Dialect: f.Dialect}))(f))
		f.tool()
		expect.Must(durable.Open(f.ctx, f.db, f.cfg))(f)

		other := f.cfg
		other.Group = testbed.Name()
		_, err = durable.Open(f.ctx, f.db, other)
		expect.Says(f, err, f.cfg.Group)
		_, err = durable.Setup(f.ctx, f.db, other)
		expect.Says(f, err, f.cfg.Group)

		f.start("a")
		f.put("a: yes")
		f.run()
		f.sees("a: yes")
	})
}

func TestTablesOfALaterVersionAreRefused(t *testing.T) {
	onEachDatabase(t, func(f *fixture) {
		f.open()
		f.exec(`UPDATE waybill_waits_state SET version = 2`)
		_, err := durable.Open(f.ctx, f.db, f.cfg)
		expect.Is(f, err, durable.ErrVersion)
		_, err = durable.Setup(f.ctx, f.db, f.cfg)
		expect.Is(f, err, durable.ErrVersion)
	})
}

func TestReplicasCanSetUpAtOnce(t *testing.T) {
	onEachDatabase(t, func(f *fixture) {
		setUp := func() error { _, err := durable.Setup(f.ctx, f.db, f.cfg); return err }
		a, b, c := expect.Go(setUp), expect.Go(setUp), expect.Go(setUp)
		expect.OK(f, errors.Join(<-a, <-b, <-c))
	})
}

func TestTwoGroupsWithTablesOfTheirOwnShareAnInboxAndATopic(t *testing.T) {
	onEachDatabase(t, func(f *fixture) {
		f.run()
		f.start("a")
		f.cfg.Group, f.cfg.Table = testbed.Name(), `Odd "name`+"`?"
		f.define("ship")
		f.run()
		f.start("b")
		f.startWaits("ship", durable.Wait{Key: "a"})
		f.put("a: yes")
		f.expire("b")
		f.sees("a: yes", "ship a: yes", "b: timed out")
	})
}

func TestTheTablesCanBeInAnotherSchema(t *testing.T) {
	f := onPostgreSQL(t)
	elsewhere := databases.PostgreSQL(t).Connect(t)
	expect.OK(t, elsewhere.QueryRowContext(f.ctx, `SELECT current_schema()`).Scan(&f.cfg.Schema))
	f.start("a", "b")
	f.put("a: yes")
	f.expire("b")
	f.run()
	f.sees("a: yes", "b: timed out")
	expect.Equal(t, f.rowsIn(`pg_tables WHERE schemaname = current_schema()`), 1)
}
