package main

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/waybill-go/waybill/bench/internal/orders"
	"github.com/waybill-go/waybill/bench/internal/ratio"
	"github.com/waybill-go/waybill/bench/internal/rig"
	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/consumer/inbox"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/test/mysqlserver"
)

const inboxKeys, inboxBacklog, loneMessages = 1000, 20_000, 51

// A database gives each row of the inbox's table an empty place.
type database struct {
	name    string
	dialect inbox.Dialect
	open    func() (db *sql.DB, drop func())
}

// sweepInbox prints the inbox's speed and latency on each backend and database.
func sweepInbox(dir string) {
	postgres := new(rig.Postgres)
	defer postgres.Close()
	databases := []database{
		{"SQLite", inbox.SQLite, func() (*sql.DB, func()) { return openSQLite(filepath.Join(dir, rig.Name())), func() {} }},
		{"PostgreSQL", inbox.PostgreSQL, func() (*sql.DB, func()) {
			pool, drop := postgres.Schema(10)
			return stdlib.OpenDBFromPool(pool), drop
		}},
	}
	for _, product := range []mysqlserver.Product{mysqlserver.MySQL, mysqlserver.MariaDB} {
		if source := os.Getenv(product.Env); source == "" {
			log.Printf("*** SKIPPED: the inbox on %s: there is no address in $%s ***", product.Name, product.Env)
		} else {
			databases = append(databases, database{product.Name, inbox.MySQL, func() (*sql.DB, func()) { return openMySQL(source) }})
		}
	}

	fmt.Println("\nThe inbox, with one update a message of 2 KB\n\n| Backend | Database | Backlog, µs a message | Lone message, median µs |\n|---|---|---|---|")
	for url := range strings.FieldsSeq(os.Getenv("WAYBILL_TEST_BROKERS")) {
		for _, d := range databases {
			label := rig.Must(broker.ParseURL(url)).Scheme + " | " + d.name
			if ratio.Wanted("inbox | " + label) {
				backlog, lone := timeInbox(url, d)
				fmt.Printf("| %s | %.0f | %.0f |\n", label, backlog/1000, lone/1000)
			}
		}
	}
}

func openSQLite(path string) *sql.DB {
	return rig.Must(sql.Open("sqlite", path+"?_pragma=busy_timeout(10000)&_pragma=journal_mode(wal)"))
}

func openMySQL(source string) (db *sql.DB, drop func()) {
	server, cfg := rig.Must(sql.Open("mysql", source)), rig.Must(mysql.ParseDSN(source))
	cfg.DBName, cfg.InterpolateParams = rig.Name(), true // or each statement takes three requests
	rig.Must(server.Exec("CREATE DATABASE `" + cfg.DBName + "`"))
	db = rig.Must(sql.Open("mysql", cfg.FormatDSN()))
	db.SetMaxIdleConns(10)
	return db, func() {
		defer server.Close()
		rig.Must(server.Exec("DROP DATABASE `" + cfg.DBName + "`"))
	}
}

// timeInbox times a backlog from its first message, and then messages one by one from
// their send, each until another connection sees the effect. It returns nanoseconds.
func timeInbox(url string, d database) (backlog, lone float64) {
	b, topic := rig.Must(broker.Open(ctx, url)), rig.Name()
	defer b.Close(ctx)
	rig.OK(broker.CreateTopic(ctx, b, broker.Topic{Name: topic, Partitions: rig.Partitions}))
	db, drop := d.open()
	defer drop()
	defer db.Close()
	effects := newEffects(db, d.dialect)

	s, order := rig.Must(sender.New(b, sender.Config{Topic: topic})), orders.Sterling(2048, "Y0000000")
	defer s.Close(ctx)
	message := func(n int) sender.Message {
		return sender.Message{Key: fmt.Append(nil, n%inboxKeys), Value: order, Headers: []broker.Header{{Key: "n", Value: fmt.Append(nil, n)}}}
	}
	for n := range inboxBacklog {
		rig.OK(s.SendAsync(ctx, message(n), nil))
	}
	rig.OK(s.Flush(ctx))

	in := rig.Must(inbox.Setup(ctx, db, inbox.Config{Dialect: d.dialect}))
	c := rig.Must(consumer.Open(ctx, b, consumer.Config{Topics: []string{topic}, Group: rig.Name()}))
	running, stop := context.WithCancel(ctx)
	stopped := make(chan error)
	go func() { stopped <- in.Run(running, c, effects.handle) }()
	effects.await(inboxBacklog, "SELECT sum(applied) FROM effects", inboxBacklog)
	backlog = ratio.Since(*effects.start.Load(), inboxBacklog)

	var samples []float64
	for n := inboxBacklog; n < inboxBacklog+loneMessages; n++ {
		time.Sleep(10 * time.Millisecond)
		start := time.Now()
		rig.Must(s.Send(ctx, message(n)))
		effects.await(1, fmt.Sprint("SELECT applied FROM effects WHERE id = ", n%inboxKeys), 1+n/inboxKeys)
		samples = append(samples, ratio.Since(start, 1))
	}
	stop()
	rig.OK(<-stopped)
	effects.await(0, "SELECT sum(applied) FROM effects", inboxBacklog+loneMessages)
	return backlog, ratio.Median(samples)
}
