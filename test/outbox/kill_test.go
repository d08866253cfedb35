package outbox_test

import (
	"bufio"
	"context"
	"database/sql"
	"fmt"
	"io"
	"log"
	"log/slog"
	"math/rand/v2"
	"os"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/sender/outbox"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

const (
	childDatabaseEnv = "WAYBILL_TEST_RELAY_DATABASE"
	childBrokerEnv   = "WAYBILL_TEST_RELAY_BROKER"
)

// runChild relays, and prints each step, until it is killed or its parent is gone.
func runChild() {
	go func() {
		_, err := io.Copy(io.Discard, os.Stdin)
		log.Fatal("the parent is gone: ", err)
	}()
	ctx := context.Background()
	db, err := sql.Open("pgx", os.Getenv(childDatabaseEnv))
	if err != nil {
		log.Fatal(err)
	}
	box, err := outbox.Open(ctx, db, outbox.Config{})
	if err != nil {
		log.Fatal(err)
	}
	b, err := broker.Open(ctx, os.Getenv(childBrokerEnv))
	if err != nil {
		log.Fatal(err)
	}
	var last step
	log.Fatal(box.Relay(ctx, withHook(b, func(at step, _ *broker.Message) error {
		if at != last {
			fmt.Println(at)
		}
		last = at
		return nil
	}), outbox.RelayConfig{
		Takeover: 200 * time.Millisecond,
		Logger:   slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})),
	}))
}

// killAfter starts a relay in a child process, and kills it after a step and then a wait.
func (f *fixture) killAfter(at step, wait func()) {
	child := exec.CommandContext(f.ctx, os.Args[0])
	child.Env, child.Stderr = append(os.Environ(), childDatabaseEnv+"="+f.Source, childBrokerEnv+"="+f.url), f.Output()
	expect.Must(child.StdinPipe())(f)
	steps := bufio.NewScanner(expect.Must(child.StdoutPipe())(f))
	expect.OK(f, child.Start())
	for steps.Scan() && steps.Text() != string(at) {
		continue
	}
	wait()
	expect.OK(f, child.Process.Kill())
	expect.Says(f, child.Wait(), "killed")
	expect.OK(f, f.ctx.Err())
}

func TestARelayKilled50TimesLosesAndDoublesNothing(t *testing.T) {
	expect.Env(t, testbed.KafkaEnv)
	const (
		kills, writers = 50, 4
		keys           = "abcdefghijklmnopqrstuvwxy" // each writer has its own 25
		perRound       = 20                          // transactions per writer, of one message per key
	)
	f := newFixture(t, postgres(t))
	f.ctx = expect.Within(t, 10*time.Minute)
	write := func(writer, round int) {
		for n := round * perRound; n < (round+1)*perRound; n++ {
			var messages []sender.Message
			for _, k := range keys {
				key := fmt.Appendf(nil, "%d%c", writer, k)
				messages = append(messages, sender.Message{Key: key, Value: fmt.Appendf(nil, "%s %d", key, n)})
			}
			f.send(messages...)
			if n%10 == 0 {
				for i := range messages {
					messages[i].Value = []byte("rolled back")
				}
				expect.OK(t, f.stage(sender.Config{}, messages...).Rollback())
			}
		}
	}
	// The delays run from under a millisecond to beyond a batch, so that kills land everywhere.
	steps, doublings := []step{beforeProduce}, 11
	if f.exact() {
		steps, doublings = []step{beforeProduce, beforeCommit, afterCommit, beforeCommit, beforeNumbering}, 7
	}
	f.db.SetMaxIdleConns(writers)
	random, unfinished := rand.New(rand.NewPCG(50, 100_000)), 0
	for round := range kills {
		var writing sync.WaitGroup
		for writer := range writers {
			writing.Go(func() { write(writer, round) })
		}
		f.killAfter(steps[round%len(steps)], func() {
			if round == 1 { // however slow the server, one relay dies with rows sent and deleted
				expect.Eventually(t, "the first rows are sent", func() bool { return f.stats().Pending < int64(writers*perRound*len(keys)) })
			}
			time.Sleep(time.Duration(random.Int64N(int64(time.Millisecond) << random.IntN(doublings))))
		})
		writing.Wait()
		var committing int
		expect.OK(t, f.db.QueryRowContext(f.ctx, `SELECT count(batch_rows) FROM waybill_outbox_relays`).Scan(&committing))
		unfinished += committing
	}
	t.Logf("%d kills left a commit to recover, and %d rows are pending after the last", unfinished, f.stats().Pending)
	expect.Equal(t, unfinished > 0, f.exact())
	expect.Equal(t, f.stats().Pending < 100_000, true)
	f.start(f.broker)
	f.settles(0, 0)

	var want []string
	for writer := range writers {
		for _, k := range keys {
			for n := range kills * perRound {
				want = append(want, fmt.Sprintf("%d%c %d", writer, k, n))
			}
		}
	}
	expect.Equal(t, len(want), 100_000)
	f.holds(want...)
}
