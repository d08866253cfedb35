// Command orderadapter stands between a shop and a warehouse. It takes orders
// over HTTP, sends each one through the outbox, and records the warehouse's
// answer, or escalates if none comes in time. It can be killed at any moment
// without losing any of these.
//
// $ORDERS_DATABASE is a PostgreSQL URL, and $WAYBILL_BROKER a broker's. Without
// them it runs on SQLite and an embedded broker. ../README.md has a tour.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/waybill-go/waybill/broker"
	_ "github.com/waybill-go/waybill/iggy"
	"github.com/waybill-go/waybill/kafka/embedded"
	_ "github.com/waybill-go/waybill/kafka/kafkago"
	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/sender/outbox"
	"github.com/waybill-go/waybill/telemetry"
	"github.com/waybill-go/waybill/wasm"
)

// grace is how long each step of a shutdown may take.
const grace = 10 * time.Second

type config struct {
	listen, data            string
	database, broker        string
	orderTopic, statusTopic string
	escalationTopic         string
	matcher, telemetry      string
	deadline                time.Duration
	warehouse               bool
}

func main() {
	// The URLs can hold passwords, which a command line would show to every user.
	cfg := config{database: os.Getenv("ORDERS_DATABASE"), broker: os.Getenv("WAYBILL_BROKER")}
	flag.StringVar(&cfg.listen, "listen", "127.0.0.1:8080", "the HTTP `address`; the API has no login")
	flag.StringVar(&cfg.data, "data", "data", "the `folder` for SQLite, the embedded broker and the compiled matcher")
	flag.StringVar(&cfg.orderTopic, "orders", "orders", "the `topic` that the warehouse reads")
	flag.StringVar(&cfg.statusTopic, "statuses", "order-status", "the `topic` that the warehouse answers on")
	flag.StringVar(&cfg.escalationTopic, "escalations", "order-escalations", "the `topic` for orders without an answer in time")
	flag.DurationVar(&cfg.deadline, "deadline", 72*time.Hour, "how long the warehouse has to answer")
	flag.StringVar(&cfg.matcher, "matcher", "answer.wasm", "the Wasm `module` that picks the answer")
	flag.StringVar(&cfg.telemetry, "telemetry", "", "append spans and metrics to this `file`")
	flag.BoolVar(&cfg.warehouse, "warehouse", false, "play the warehouse too")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal kills
	if err := run(ctx, cfg); err != nil {
		log.Fatal(err)
	}
}

// run gathers what the service needs from its machine.
func run(ctx context.Context, cfg config) error {
	if cfg.deadline <= 0 {
		return errors.New("-deadline must be positive, such as 72h")
	}
	listener, err := net.Listen("tcp", cfg.listen)
	if err != nil {
		return err
	}
	defer listener.Close()
	if err := os.MkdirAll(cfg.data, 0o700); err != nil {
		return err
	}
	if cfg.telemetry != "" {
		stop, err := exportTelemetry(cfg.telemetry)
		if err != nil {
			return err
		}
		defer shut(stop)
	}
	answer, err := wasm.LoadFile(ctx, cfg.matcher, wasm.Config{CacheDir: filepath.Join(cfg.data, "compiled")})
	if err != nil {
		return err
	}
	defer shut(answer.Close)
	if cfg.broker == "" {
		server, err := embedded.Start(embedded.Config{DataDir: filepath.Join(cfg.data, "broker")})
		if err != nil {
			return err
		}
		defer server.Close()
		slog.Info("started an embedded broker", "url", server.URL())
		cfg.broker = server.URL()
	}
	return serve(ctx, cfg, listener, answer)
}

// serve runs the service until ctx ends or one of its parts fails.
func serve(ctx context.Context, cfg config, listener net.Listener, answer matchers.Matcher) error {
	tel, err := telemetry.New(telemetry.Config{})
	if err != nil {
		return err
	}
	db, err := openStore(ctx, cfg)
	if err != nil {
		return fmt.Errorf("database: %w", err)
	}
	defer db.Close()
	defer tel.WatchOutbox("orders", db.outbox)()
	defer tel.WatchWaits("answers", db.waits)()
	defer tel.WatchInbox("answers", db.waits.Inbox())()

	b, err := broker.Open(ctx, cfg.broker)
	if err != nil {
		return err
	}
	defer shut(b.Close)
	for _, name := range []string{cfg.orderTopic, cfg.statusTopic, cfg.escalationTopic} {
		if err := broker.CreateTopic(ctx, b, broker.Topic{Name: name, Partitions: 3}); err != nil {
			return err
		}
	}

	orders, err := newOrders(b, cfg, db, answer, tel)
	if err != nil {
		return err
	}
	defer shut(orders.sender.Close)
	defer shut(orders.escalations.Close)
	defer tel.WatchSender(orders.sender)()
	if err := orders.upgrade(ctx); err != nil {
		return fmt.Errorf("upgrade the orders' table: %w", err)
	}

	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() error { return serveHTTP(ctx, listener, routes(orders)) })
	parts.Go(func() error { return db.outbox.Relay(ctx, b, outbox.RelayConfig{Takeover: 3 * time.Second}) })
	parts.Go(func() error { return db.waits.Run(ctx, b) })
	if cfg.warehouse {
		parts.Go(func() error { return playWarehouse(ctx, b, cfg, tel) })
	}
	slog.Info("taking orders", "url", "http://"+listener.Addr().String()+"/orders")
	return parts.Wait()
}

// shut gives a Close a context of its own, since the service's has ended by then.
func shut(stop func(context.Context) error) {
	ctx, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	if err := stop(ctx); err != nil {
		slog.Warn("shutting down", "error", err)
	}
}
