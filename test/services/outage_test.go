package services_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/config/services"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/sender/outbox"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/pgserver"
	"github.com/waybill-go/waybill/test/testbed"
)

const (
	childFileEnv     = "WAYBILL_TEST_SHOP_FILE"
	childDatabaseEnv = "WAYBILL_TEST_SHOP_DATABASE"

	// Even orders are ours, and odd ones the partner's.
	allOrders, perTransaction, orderKeys = 100_000, 50, 1000
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// runChild is a service that takes orders as far as the table allows, and relays them, until it is killed.
func runChild() {
	go func() { log.Fatal("the parent is gone after ", must(io.Copy(io.Discard, os.Stdin))) }()
	slog.SetLogLoggerLevel(slog.LevelError)
	ctx, db := context.Background(), must(sql.Open("pgx", os.Getenv(childDatabaseEnv)))
	db.SetMaxIdleConns(4)
	box, senders := must(outbox.Setup(ctx, db, outbox.Config{})), must(must(services.Load(os.Getenv(childFileEnv), nil)).Open(ctx))
	go func() { log.Fatal(senders.Relay(ctx, box, outbox.RelayConfig{Takeover: time.Second})) }()
	for from := []*services.Sender{must(senders.Sender("Ours")), must(senders.Sender("Partner"))}; ; time.Sleep(10 * time.Millisecond) {
		tx, end := must(db.BeginTx(ctx, nil)), 0
		if err := tx.QueryRow(`UPDATE shop SET taken = taken + $1 WHERE taken < allowed RETURNING taken`, perTransaction).Scan(&end); !errors.Is(err, sql.ErrNoRows) {
			for n := must(end, err) - perTransaction; n < end; n++ {
				m := sender.Message{Key: fmt.Append(nil, n/2%orderKeys), Value: fmt.Append(nil, n, " ", time.Now().UnixMilli())}
				must(0, from[n%2].SendIn(ctx, box.In(tx), m))
			}
		}
		must(0, tx.Commit())
	}
}

// arrivals checks that the topic has each order of one parity once, and in order by key.
// It returns how many milliseconds each has waited for the relay.
func arrivals(t *testing.T, b broker.Broker, topic string, parity, taken int) (waits []int64) {
	t.Helper()
	var messages []broker.Message
	expect.Eventually(t, "the last commit shows", func() bool { messages = testbed.ReadAll(t, b, topic); return len(messages) >= taken/2 })
	expect.Equal(t, len(messages), taken/2)
	waits, seen := make([]int64, taken/2), make([]int, orderKeys)
	for _, m := range messages {
		var n, key, staged int
		expect.Must(fmt.Sscan(string(m.Key)+" "+string(m.Value), &key, &n, &staged))(t)
		if want := 2*(seen[key]*orderKeys+key) + parity; n != want {
			t.Fatalf("key %d has order %d, want %d", key, n, want)
		}
		seen[key]++
		waits[n/2] = m.Time.UnixMilli() - int64(staged)
	}
	return waits
}

func TestAClustersOutageAndKillsLoseNothingAndDelayNoOtherCluster(t *testing.T) {
	oursURL := expect.Env(t, testbed.KafkaEnv)
	expect.Long(t)
	t.Parallel()
	ctx, source := expect.Within(t, 10*time.Minute), pgserver.Schema(t)
	partnerURL, restartPartner := testbed.RestartableKafka(t)
	ours, partner := testbed.Open(t, oursURL), testbed.Open(t, partnerURL)
	topic := testbed.Topic(t, ours, 6)
	expect.OK(t, broker.CreateTopic(ctx, partner, broker.Topic{Name: topic, Partitions: 6}))
	file := filepath.Join(t.TempDir(), "services.yaml")
	expect.OK(t, os.WriteFile(file, fmt.Appendf(nil, "senders:\n  Ours: {topic: %s, broker: %q}\n  Partner: {topic: %[1]s, broker: %[3]q}", topic, oursURL, partnerURL), 0o600))
	db := expect.Must(sql.Open("pgx", source))(t)
	t.Cleanup(func() { db.Close() })
	expect.Must(db.ExecContext(ctx, `CREATE TABLE shop AS SELECT 0 AS taken, 0 AS allowed`))(t)
	box := expect.Must(outbox.Setup(ctx, db, outbox.Config{}))(t)

	var child *exec.Cmd
	start := func() {
		child = exec.CommandContext(ctx, os.Args[0])
		child.Env, child.Stderr = append(os.Environ(), childFileEnv+"="+file, childDatabaseEnv+"="+source), t.Output()
		expect.Must(child.StdinPipe())(t)
		expect.OK(t, child.Start())
	}
	kill := func() {
		expect.OK(t, child.Process.Kill())
		expect.Says(t, child.Wait(), "killed")
	}
	start()
	defer kill()

	// take lets 1,000 orders a second in, with a kill in each 10,000, and waits until the services named have none pending.
	random, allowed := rand.New(rand.NewPCG(12, 12)), 0
	take := func(upTo int, drained ...string) {
		for ; allowed < upTo; allowed += 100 {
			expect.Must(db.ExecContext(ctx, `UPDATE shop SET allowed = $1`, allowed+100))(t)
			time.Sleep(time.Duration(random.Int64N(int64(200 * time.Millisecond))))
			if allowed%10_000 == 5000 {
				kill()
				start()
			}
		}
		for done := false; !done; time.Sleep(100 * time.Millisecond) {
			expect.OK(t, db.QueryRowContext(ctx, `SELECT taken = allowed FROM shop`).Scan(&done))
			stats := expect.Must(box.StatsByDestination(ctx))(t)
			done = done && !slices.ContainsFunc(drained, func(name string) bool { return stats[name].Pending > 0 })
		}
	}
	const down, up = 20_000, 80_000
	take(down)
	restartPartner(func() {
		minute := time.After(time.Minute)
		take(up, "Ours")
		arrivals(t, ours, topic, 0, up)
		expect.Equal(t, expect.Must(box.StatsByDestination(ctx))(t)["Partner"].Pending >= (up-down)/2, true)
		<-minute
	})
	take(allOrders, "Ours", "Partner")
	expect.Equal(t, expect.Must(box.Stats(ctx))(t), outbox.Stats{})
	arrivals(t, partner, topic, 1, allOrders)
	waits := arrivals(t, ours, topic, 0, allOrders)
	for phase, waits := range map[string][]int64{"before": waits[:down/2], "during": waits[down/2 : up/2], "after": waits[up/2:]} {
		slices.Sort(waits)
		t.Logf("%s the outage, our orders waited %d ms at the median, %d at the 90th percentile and %d at most", phase, waits[len(waits)/2], waits[len(waits)*9/10], slices.Max(waits))
	}
}
