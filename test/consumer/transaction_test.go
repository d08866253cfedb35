package consumer_test

import (
	"bufio"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

func (b *fixture) transactions() *sender.Transactions {
	return testbed.Closing(b.T, expect.Must(sender.NewTransactions(b.ctx, b.broker, sender.TxConfig{ID: testbed.Name(), Concurrency: 1}))(b.T))
}

func TestABatchComesAgainUntilATransactionCommitsIt(t *testing.T) {
	b, _ := newKafkaFixture(t, 1, "")
	b.put(0, "a", "b", "c")
	pool, c := b.transactions(), b.member(consumer.Config{Commit: consumer.Transactional, Batch: noWait(2), CommitInterval: time.Millisecond})

	ignored := b.expectPoll(c, consumer.Full, "a", "b")
	expect.Says(t, ignored.Commit(b.ctx), "transactional")
	batch := b.expectPoll(c, consumer.Full, "a", "b")
	expect.Says(t, pool.Do(b.ctx, func(tx *sender.Tx) error { return tx.Consume(ignored) }), "poll again")
	expect.Is(t, pool.Do(b.ctx, func(tx *sender.Tx) error { return errors.Join(tx.Consume(batch), errPoison) }), errPoison)
	expect.Equal(t, b.committed(0), 0)

	// A transaction that holds only offsets is stored.
	batch = b.expectPoll(c, consumer.Full, "a", "b")
	expect.OK(t, pool.Do(b.ctx, func(tx *sender.Tx) error { return tx.Consume(batch) }))
	expect.Equal(t, b.committed(0), 2)
	b.expectPoll(c, consumer.CaughtUp, "c")
	b.close(c)
	expect.Equal(t, b.committed(0), 2)

	auto := b.poll(b.member(consumer.Config{}))
	expect.Says(t, pool.Do(b.ctx, func(tx *sender.Tx) error { return tx.Consume(auto) }), "must be transactional")
}

func TestATransactionWhoseLeaseIsRevokedIsNotStored(t *testing.T) {
	b, _ := newKafkaFixture(t, 2, "")
	b.put(0, "a")
	b.put(1, "a")
	out := testbed.Topic(t, b.broker, 1)
	s := expect.Must(sender.New(b.broker, sender.Config{Topic: out}))(t)
	cfg := consumer.Config{Commit: consumer.Transactional, Batch: noWait(10)}
	c := b.member(cfg)
	batch := b.expectPoll(c, consumer.CaughtUp, "a", "a")

	err := b.transactions().Do(b.ctx, func(tx *sender.Tx) error {
		defer b.expectPoll(b.member(cfg), consumer.CaughtUp, "a")
		return errors.Join(s.SendIn(b.ctx, tx, sender.Message{Value: []byte("out")}), tx.Consume(batch))
	})
	expect.Is(t, err, broker.ErrRevoked)
	expect.Equal(t, []any{b.committed(0), b.committed(1), len(testbed.ReadAll(t, b.broker, out))}, []any{int64(0), int64(0), 0})
	b.expectPoll(c, consumer.CaughtUp, "a") // the half that is still its own
}

func TestAfterAnUnknownCommitPollInvitesNoRetry(t *testing.T) {
	b, _ := newKafkaFixture(t, 1, "")
	b.put(0, "a")
	c := b.member(consumer.Config{Commit: consumer.Transactional})
	_, ended, err := b.expectPoll(c, consumer.CaughtUp, "a").Enlist()
	expect.OK(t, err)
	ended(fmt.Errorf("%w: %w", broker.ErrOutcomeUnknown, broker.ErrUnavailable))

	_, err = c.Poll(b.ctx)
	expect.Is(t, err, broker.ErrOutcomeUnknown)
	expect.Equal(t, errors.Is(err, broker.ErrUnavailable), false)
	expect.Is(t, c.Health().Err(), broker.ErrOutcomeUnknown)
}

func TestOnceLeavesTheCommitToTheTransaction(t *testing.T) {
	b, _ := newKafkaFixture(t, 1, "")
	b.put(0, "a")
	cfg := consumer.Config{Topics: []string{b.topic}, Group: b.group, Commit: consumer.Transactional}
	expect.OK(t, consumer.Once(b.ctx, b.broker, cfg, func(ctx context.Context, batch *consumer.Batch) error {
		return b.transactions().Do(ctx, func(tx *sender.Tx) error { return tx.Consume(batch) })
	}))
	expect.Equal(t, b.committed(0), 1)
}

const transformEnv = "WAYBILL_TEST_TRANSFORM"

// transform is the child process of the test below. It rolls some transactions back, and prints a line for each commit.
func transform(ctx context.Context, url, in, out, group string) error {
	b, err := broker.Open(ctx, url+"?session_timeout=1s")
	if err != nil {
		return err
	}
	pool, err := sender.NewTransactions(ctx, b, sender.TxConfig{ID: group, Concurrency: 1})
	if err != nil {
		return err
	}
	s, err := sender.New(b, sender.Config{Topic: out, Transactional: true})
	if err != nil {
		return err
	}
	c, err := consumer.Open(ctx, b, consumer.Config{Topics: []string{in}, Group: group, Commit: consumer.Transactional, Batch: noWait(200)})
	for n := 1; err == nil; n++ {
		var batch *consumer.Batch
		if batch, err = c.Poll(ctx); err != nil {
			break
		}
		err = pool.Do(ctx, func(tx *sender.Tx) (err error) {
			for _, m := range batch.Messages {
				if n%4 == 0 {
					m.Value = []byte("rolled back")
				}
				err = errors.Join(err, s.SendIn(ctx, tx, sender.Message{Key: m.Key, Value: m.Value}))
			}
			return errors.Join(err, tx.Consume(batch), errIf(n%4 == 0, errPoison))
		})
		if err == nil {
			fmt.Println(len(batch.Messages))
		} else if errors.Is(err, errPoison) || errors.Is(err, broker.ErrRevoked) {
			err = nil
		}
	}
	return err
}

func TestTransformIsExactlyOnceThroughFiftyKills(t *testing.T) {
	if args := strings.Fields(os.Getenv(transformEnv)); len(args) > 0 {
		t.Fatal(transform(expect.Within(t, 2*time.Minute), args[0], args[1], args[2], args[3]))
	}
	const total, keys, kills = 100_000, 100, 50
	url := expect.Env(t, testbed.KafkaEnv)
	expect.Long(t)
	t.Parallel()
	b := fixtureOn(t, testbed.Open(t, url), 4)
	b.ctx = expect.Within(t, 10*time.Minute)
	out := testbed.Topic(t, b.broker, 4)
	messages := make([]broker.Message, total)
	for i := range messages {
		messages[i] = broker.Message{Topic: b.topic, Partition: int32(i % keys % 4), Key: fmt.Append(nil, i%keys), Value: fmt.Append(nil, i)}
	}
	testbed.Put(t, b.broker, messages...)

	random := rand.New(rand.NewPCG(1, 2))
	for run := range kills + 1 {
		child := exec.CommandContext(b.ctx, os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), fmt.Sprintf("%s=%s %s %s %s", transformEnv, url, b.topic, out, b.group))
		lines := bufio.NewScanner(expect.Must(child.StdoutPipe())(t))
		expect.OK(t, child.Start())
		// Each but the last dies at a random point of a transaction, with work left.
		for commits := 1 + random.IntN(5); commits > 0 || run == kills; commits-- {
			lines.Scan()
			size, err := strconv.Atoi(lines.Text())
			if err != nil || size == 0 && run < kills {
				text := lines.Text()
				lines.Scan()
				t.Fatalf("run %d printed: %s %s", run, text, lines.Text())
			}
			if size == 0 {
				break
			}
		}
		time.Sleep(time.Duration(random.IntN(8000)) * time.Microsecond)
		expect.OK(t, child.Process.Kill())
		_ = child.Wait() // it reports the kill
	}

	b.fenceTransactions()
	next := map[string]int{}
	got := testbed.ReadAll(t, b.broker, out)
	for _, m := range got {
		key, _ := strconv.Atoi(string(m.Key))
		expect.Equal(t, string(m.Value), strconv.Itoa(key+keys*next[string(m.Key)]))
		next[string(m.Key)]++
	}
	expect.Equal(t, len(got), total)
}

// fenceTransactions rolls back whatever the last child left open.
func (b *fixture) fenceTransactions() {
	expect.OK(b.T, expect.Must(sender.NewTransactions(b.ctx, b.broker, sender.TxConfig{ID: b.group, Concurrency: 1}))(b.T).Close(b.ctx))
}

// The text beside an offset lies in users' clusters, so every later release must read it.
func TestEveryCommitNamesItsLogInFormatVersion1(t *testing.T) {
	b, url := newKafkaFixture(t, 1, "")
	b.put(0, "a")
	admin := testbed.Admin(t, url)
	id := expect.Must(admin.ListTopics(b.ctx, b.topic))(t)[b.topic].ID
	check := func() {
		t.Helper()
		expect.Equal(t, b.committed(0), 1)
		stored, _ := expect.Must(admin.FetchOffsets(b.ctx, b.group))(t).Lookup(b.topic, 0)
		prefix, _, _ := strings.Cut(stored.Metadata, "=")
		expect.Equal(t, []any{prefix, stored.LeaderEpoch}, []any{"waybill/1 " + base64.RawURLEncoding.EncodeToString(id[:]) + " s", int32(0)})
	}
	b.runOnce(consumer.Config{Batch: noWait(10)}, "a")
	check()

	b.group = testbed.Name()
	batch := b.poll(b.member(consumer.Config{Commit: consumer.Transactional}))
	consumed, _, err := batch.Enlist()
	expect.OK(t, err)
	p := expect.Must(b.broker.(broker.Transactor).OpenTxProducer(b.ctx, testbed.Name(), time.Minute))(t)
	expect.OK(t, errors.Join(p.Begin(), p.Commit(b.ctx, consumed)))
	check()
}
