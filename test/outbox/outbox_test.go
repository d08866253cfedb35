package outbox_test

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/sender/outbox"
	"github.com/waybill-go/waybill/test/databases"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/pgserver"
)

func TestItLinksNoDriverAndNoBackend(t *testing.T) {
	linked := string(expect.Must(exec.Command("go", "list", "-deps", "../../sender/outbox").Output())(t))
	expect.Equal(t, strings.Contains(linked, "waybill/broker"), true)
	for _, name := range []string{"pgx", "sqlite", "franz-go", "kafka", "iggy"} {
		if strings.Contains(linked, name) {
			t.Error("it links", name)
		}
	}
}

func TestReplicasCanSetUpAtOnce(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, d database) {
		db, ctx := d.Connect(t), expect.Context(t)
		expect.OK(t, db.PingContext(ctx))
		db.SetMaxIdleConns(8)
		for round := range 10 {
			cfg := outbox.Config{Dialect: d.Dialect, Table: fmt.Sprint("outbox", round)}
			_, err := outbox.Open(ctx, db, cfg)
			expect.Says(t, err, "call Setup")
			var results []<-chan error
			for range 8 {
				results = append(results, expect.Go(func() error { _, err := outbox.Setup(ctx, db, cfg); return err }))
			}
			for _, result := range results {
				expect.OK(t, expect.Receive(t, result))
			}
		}
	})
}

func TestAMigrationCanCreateTablesOfAnyName(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, d database) {
		f := newFixture(t, d)
		f.exec(`CREATE TABLE orders (id integer)`)
		for _, table := range []string{`x"; DROP TABLE orders; --`, `it's $1 ? {held} \`, "Shop.Größe", "a` FROM `b SET c"} {
			cfg := outbox.Config{Dialect: d.Dialect, Table: table}
			f.RunScript(t, expect.Must(outbox.DDL(cfg))(t))
			f.box = expect.Must(outbox.Open(f.ctx, f.db, cfg))(t)
			f.send(keyed("a")...)
			stop := f.start(f.broker)
			f.settles(0, 0)
			stop()
		}
		f.holds("a", "a", "a", "a")
		f.exec(`SELECT * FROM orders`)
	})
}

func TestTheTablesCanBeInAnotherSchema(t *testing.T) {
	for name, create := range map[string]func(testing.TB) database{"PostgreSQL": postgres, "MySQL": databases.MySQL, "MariaDB": databases.MariaDB} {
		t.Run(name, func(t *testing.T) {
			there, here := newFixture(t, create(t)), newFixture(t, create(t))
			cfg, query := outbox.Config{Dialect: here.Dialect}, map[string]string{"pgx": `SELECT current_schema()`, "mysql": `SELECT database()`}
			expect.OK(t, there.db.QueryRowContext(there.ctx, query[there.Driver]).Scan(&cfg.Schema))
			here.box = expect.Must(outbox.Open(here.ctx, here.db, cfg))(t)
			here.send(keyed("a")...)
			expect.Equal(t, there.stats().Pending, 1)
			here.start(here.broker)
			there.settles(0, 0)
		})
	}
}

func TestMistakenSettingsAreNamed(t *testing.T) {
	d := sqlite(t)
	for want, cfg := range map[string]outbox.Config{
		"check Config.Dialect":  {},
		"as MySQL 8 or MariaDB": {Dialect: outbox.MySQL},
		"unknown dialect 7":     {Dialect: 7},
		"longer than 51 bytes":  {Table: strings.Repeat("x", 52)},
		"NUL":                   {Table: "a\x00"},
		"schema on SQLite":      {Dialect: outbox.SQLite, Schema: "shop"},
		"negative":              {MaxMessageBytes: -1},
	} {
		_, err := outbox.Setup(expect.Context(t), d.Connect(t), cfg)
		expect.Says(t, err, want)
	}
	d.Source = filepath.Join(t.TempDir(), "impatient.db")
	_, err := outbox.Setup(expect.Context(t), d.Connect(t), outbox.Config{Dialect: outbox.SQLite})
	expect.Says(t, err, "busy timeout")
}

func TestANewerTableIsRefused(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, d database) {
		f := newFixture(t, d)
		f.send(keyed("a")...)
		f.exec(`UPDATE waybill_outbox_state SET version = 3`)
		_, err := outbox.Setup(f.ctx, f.db, outbox.Config{Dialect: d.Dialect})
		expect.Is(t, err, outbox.ErrVersion)
		expect.Says(t, err, "version 3")
		expect.Is(t, f.box.Relay(f.ctx, f.broker, f.cfg), outbox.ErrVersion)
		expect.Is(t, f.box.RetryAll(f.ctx), outbox.ErrVersion)
		f.holds()
	})
}

func TestKeyAndSizeAreCheckedAtInsert(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, d database) {
		f := newFixture(t, d)
		box := expect.Must(outbox.Open(f.ctx, f.db, outbox.Config{Dialect: d.Dialect, MaxMessageBytes: 1 << 20}))(t)
		s := expect.Must(sender.New(f.broker, sender.Config{Topic: f.topic, KeyXPath: "/Order/@No", RequireKey: true}))(t)
		tx := expect.Must(f.db.BeginTx(f.ctx, nil))(t)
		send := func(m sender.Message) error { return s.SendIn(f.ctx, box.In(tx), m) }

		expect.Is(t, s.SendIn(f.ctx, box.In(nil), keyed("a")[0]), sender.ErrNoParent)
		expect.Is(t, send(sender.Message{Value: []byte(`<Order/>`)}), sender.ErrNoKey)
		expect.Says(t, send(sender.Message{Value: []byte(`<Order No="1">`)}), "line 1")
		expect.Is(t, send(sender.Message{Key: []byte("a"), Partition: new(int32(-1))}), broker.ErrUnknownPartition)
		largest := sender.Message{Key: []byte("a"), Value: make([]byte, 1<<20)}
		for expect.Is(t, send(largest), broker.ErrTooLarge); errors.Is(send(largest), broker.ErrTooLarge); {
			largest.Value = largest.Value[1:]
		}
		expect.OK(t, send(sender.Message{Value: []byte(`<Order No="b"/>`)}))
		expect.OK(t, tx.Commit())

		f.start(f.broker)
		f.settles(0, 0)
		got := f.received()
		expect.Equal(t, []any{len(got), len(got[0].Value), string(got[1].Key)}, []any{2, len(largest.Value), "b"})
	})
}

func TestAPgxTransactionIsAParent(t *testing.T) {
	f := newFixture(t, postgres(t))
	// The later modes are for poolers that know no prepared statements.
	for _, mode := range []string{"cache_statement", "exec", "simple_protocol"} {
		pool := expect.Must(pgxpool.New(f.ctx, f.Source+"&default_query_exec_mode="+mode))(t)
		t.Cleanup(pool.Close)
		db := stdlib.OpenDBFromPool(pool)
		t.Cleanup(func() { db.Close() })
		f.box = expect.Must(outbox.Open(f.ctx, db, outbox.Config{}))(t)
		s := expect.Must(sender.New(f.broker, sender.Config{Topic: f.topic}))(t)
		for value, end := range map[string]func(pgx.Tx, context.Context) error{"a": pgx.Tx.Rollback, "b": pgx.Tx.Commit} {
			tx := expect.Must(pool.Begin(f.ctx))(t)
			expect.OK(t, s.SendIn(f.ctx, outbox.InPgx(f.box, tx), keyed(value)[0]))
			expect.OK(t, end(tx, f.ctx))
		}
		stop := f.start(f.broker)
		f.settles(0, 0)
		stop()
	}
	f.holds("b", "b", "b")
}

func TestBehindPgBouncerTheErrorNamesACureThatWorks(t *testing.T) {
	d := postgres(t)
	program, err := pgserver.FindPooler()
	expect.Met(t, err)
	pooled, stop, err := pgserver.StartPooler(expect.Context(t), program, d.Source)
	expect.OK(t, err)
	t.Cleanup(stop)

	d.Source = pooled + "&default_query_exec_mode=exec"
	f := newFixture(t, d)
	f.start(f.broker)
	f.send(keyed("a0", "a1")...)
	f.settles(0, 0)
	f.holds("a0", "a1")

	// With pgx's defaults it fails once a client meets a connection that another has used.
	d.Source = pooled
	for range 2 {
		_, err = outbox.Open(f.ctx, d.Connect(t), outbox.Config{})
	}
	expect.Says(t, err, "PgBouncer")
	expect.Says(t, err, "default_query_exec_mode=exec")
	expect.Equal(t, strings.Contains(err.Error(), "Dialect"), false)
}

func TestStatsCountCommittedRowsAndTheOldestsAge(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, d database) {
		f := newFixture(t, d)
		expect.Equal(t, f.stats(), outbox.Stats{})
		f.send(keyed("a")...)
		f.exec(`UPDATE waybill_outbox SET created = created - 3600000`)
		f.send(keyed("b")...)
		open := f.stage(sender.Config{}, keyed("c")...)
		stats := f.stats()
		expect.OK(t, open.Rollback())
		stats.Oldest = stats.Oldest.Round(10 * time.Minute)
		expect.Equal(t, stats, outbox.Stats{Pending: 2, Oldest: time.Hour})
	})
}
