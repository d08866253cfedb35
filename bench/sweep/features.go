package main

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	_ "modernc.org/sqlite"

	"github.com/waybill-go/waybill/await"
	"github.com/waybill-go/waybill/bench/internal/rig"
	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/sender/outbox"
	"github.com/waybill-go/waybill/xmldoc"
)

const keyPath = "/Order/@OrderNo"

func (c *cell) sender(json *xmldoc.JSONOptions) *sender.Sender {
	return rig.Must(sender.New(c.broker, sender.Config{Topic: c.topic, KeyXPath: keyPath, JSON: json}))
}

func (c *cell) stream(s *sender.Sender, n int) int {
	for i := range n {
		rig.OK(s.SendAsync(ctx, sender.Message{Value: c.order(i)}, nil))
	}
	rig.OK(s.Close(ctx))
	return expect("stored", int(s.Stats().Stored), n)
}

// sendAsync ends with the one order that the waits look for. It is last in the last partition.
func (c *cell) sendAsync() int {
	c.stream(c.sender(nil), c.count-1)
	rig.Must(c.sender(nil).Send(ctx, sender.Message{Value: []byte(`<Order OrderNo="last" Status="CONFIRMED"/>`), Partition: new(int32(c.partitions - 1))}))
	return c.count
}

func (c *cell) sendJSON() int { return c.stream(c.sender(&xmldoc.JSONOptions{}), c.count) }

func (c *cell) sendSync() int {
	s, n := c.sender(nil), max(c.count/40, 10)
	for i := range n {
		rig.Must(s.Send(ctx, sender.Message{Value: c.order(i)}))
	}
	return n
}

func (c *cell) sendInTransactions() int {
	if _, able := c.broker.(broker.Transactor); !able {
		return 0
	}
	s, pool := c.sender(nil), rig.Must(sender.NewTransactions(ctx, c.broker, sender.TxConfig{ID: rig.Name()}))
	defer pool.Close(ctx)
	for first := 0; first < c.count; first += 1000 {
		tx := rig.Must(pool.Begin(ctx))
		for i := first; i < min(first+1000, c.count); i++ {
			rig.OK(s.SendIn(ctx, tx, sender.Message{Value: c.order(i)}))
		}
		rig.OK(tx.Commit(ctx))
	}
	return c.count
}

// outbox inserts a quarter of the count into SQLite, and relays it.
func (c *cell) outbox() int {
	db := openSQLite(filepath.Join(c.dir, c.topic))
	defer db.Close()
	box, s, n := rig.Must(outbox.Setup(ctx, db, outbox.Config{Dialect: outbox.SQLite})), c.sender(nil), c.count/4
	tx := rig.Must(db.Begin())
	for i := range n {
		rig.OK(s.SendIn(ctx, box.In(tx), sender.Message{Value: c.order(i)}))
	}
	rig.OK(tx.Commit())
	running, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		// Stats would count the whole table each time, and slow the relay.
		for pending := true; pending; time.Sleep(2 * time.Millisecond) {
			rig.OK(db.QueryRow("SELECT EXISTS (SELECT 1 FROM waybill_outbox)").Scan(&pending))
		}
		stop()
	}()
	rig.OK(box.Relay(running, c.broker, outbox.RelayConfig{}))
	expect("parked", int(rig.Must(box.Stats(ctx)).Parked), 0)
	return n
}

func (c *cell) consumer(group string) *consumer.Consumer {
	return rig.Must(consumer.Open(ctx, c.broker, consumer.Config{Topics: []string{c.topic}, Group: group, Batch: consumer.Limits{MaxMessages: 1000}}))
}

func (c *cell) poll() (seen int) {
	reader := c.consumer(rig.Name())
	for seen < c.count {
		seen += len(rig.Must(reader.Poll(ctx)).Messages)
	}
	rig.OK(reader.Commit(ctx))
	rig.OK(reader.Close(ctx))
	return expect("polled", seen, c.count)
}

func (c *cell) realtime() (seen int) {
	running, stop := context.WithCancel(ctx)
	defer stop()
	rig.OK(c.consumer(rig.Name()).Realtime(running, consumer.Trigger{}, func(context.Context, consumer.Delivery) error {
		seen++
		if seen == c.count {
			stop()
		}
		return nil
	}))
	return expect("handled", seen, c.count)
}

// The waits count the whole topic, though with many partitions they may end before they have read all of it.
func (c *cell) await() int {
	reader := c.consumer("")
	defer reader.Close(ctx)
	expect("match in partition", int(rig.Must(reader.Await(ctx, c.matcher, nil)).Partition), c.partitions-1)
	return c.count
}

func (c *cell) hub() int {
	hub := rig.Must(await.Open(ctx, c.broker, await.Config{Topics: []string{c.topic}, Key: await.ByXPath(keyPath, nil)}))
	defer hub.Close(ctx)
	var fromStart await.Cursor
	rig.OK(fromStart.UnmarshalText([]byte(`{"version":1}`)))
	rig.Must(rig.Must(hub.Register(await.Wait{Key: "last", From: fromStart})).Wait(ctx))
	return c.count
}

// command returns the number of lines printed.
func (c *cell) command(args ...string) int {
	cmd := exec.Command(filepath.Join(c.dir, "waybill"), append(args, "--broker", c.url, "--topic", c.topic)...)
	var out lineCounter
	cmd.Dir, cmd.Stdout, cmd.Stderr = c.dir, &out, os.Stderr
	rig.OK(cmd.Run())
	return int(out)
}

type lineCounter int

func (n *lineCounter) Write(text []byte) (int, error) {
	*n += lineCounter(bytes.Count(text, []byte("\n")))
	return len(text), nil
}

func (c *cell) export(format string) int {
	headings := map[string]int{"csv": 1}[format]
	return expect("rows", c.command("consume", "--format", format, "--max", strconv.Itoa(c.count))-headings, c.count)
}

func (c *cell) awaitCommand() int {
	expect("matches", c.command("await", "--xpath", keyPath+" = 'last'"), 1)
	return c.count
}

func (c *cell) sendCommand() int {
	return expect("receipts", c.command("send", "--async", "--lines", "--key-xpath", keyPath, "orders"), c.count)
}
