package pipe_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/pipe"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

// A meddler is a Transactor whose commits go through a function, which is told how many messages they have.
type meddler struct {
	broker.Wrapper
	commit func(p broker.TxProducer, messages int, commit func() error) error
}

func (m *meddler) OpenTxProducer(ctx context.Context, id string, timeout time.Duration) (broker.TxProducer, error) {
	transactor, _ := broker.As[broker.Transactor](m.Broker)
	p, err := transactor.OpenTxProducer(ctx, id, timeout)
	if err != nil {
		return nil, err
	}
	return &meddledProducer{TxProducer: p, meddler: m}, nil
}

type meddledProducer struct {
	broker.TxProducer
	meddler  *meddler
	messages atomic.Int64
}

func (p *meddledProducer) Produce(m *broker.Message, route broker.Route, done func(error)) {
	p.messages.Add(1)
	p.TxProducer.Produce(m, route, done)
}

func (p *meddledProducer) Commit(ctx context.Context, consumed ...broker.Consumed) error {
	return p.meddler.commit(p.TxProducer, int(p.messages.Swap(0)), func() error { return p.TxProducer.Commit(ctx, consumed...) })
}

func TestTheGroupTellsWhetherACommitWithAnUnknownOutcomeWasStored(t *testing.T) {
	f, _ := onKafka(t)
	var commits atomic.Int64
	f.to = &meddler{broker.Wrapper{Broker: f.to}, func(p broker.TxProducer, _ int, commit func() error) error {
		if commits.Add(1)%2 == 1 {
			_ = p.Abort(f.ctx)
		} else if err := commit(); err != nil {
			return err
		}
		return broker.ErrOutcomeUnknown
	}}
	f.put("a.1", "b.1")
	g := shutTo("a.1")
	p, _ := f.start(g.config())
	f.expectOutputs("b.1")
	f.put("b.2") // only the note tells this commit from the last
	f.expectOutputs("b.1", "b.2")
	g.open("a.1")
	expect.Eventually(t, "all is counted", func() bool { return p.Stats() == pipe.Stats{Read: 3, Sent: 3} })
	f.expectOutputs("b.1", "b.2", "a.1")
}

func TestATransactionThatTimesOutIsTriedWithLess(t *testing.T) {
	f, _ := onKafka(t)
	const timeout = 2 * time.Second
	f.to = &meddler{broker.Wrapper{Broker: f.to}, func(p broker.TxProducer, messages int, commit func() error) error {
		if messages <= 5 {
			return commit()
		}
		_ = p.Abort(f.ctx)
		if messages <= 8 {
			return broker.ErrTxTimeout
		}
		time.Sleep(timeout) // as in a flush over a slow link
		return context.DeadlineExceeded
	}}
	f.put(testbed.Numbers(0, 16)...)
	expect.Equal(t, f.runToEnd(pipe.Config{TransactionTimeout: timeout}), pipe.Stats{Read: 16, Sent: 16})
	f.expectOutputs(testbed.Numbers(0, 16)...)
}

func TestAReplicaWhoseIDIsTakenStops(t *testing.T) {
	f, _ := onKafka(t)
	cfg := pipe.Config{TransactionalID: testbed.Name(), DeadLetterTopic: f.letter}
	older := f.open(cfg)
	other := fixtureOn(t, f.from, f.to)
	other.open(cfg)
	f.put("a.1")
	expect.Is(t, older.RunToEnd(f.ctx), broker.ErrFenced)
	expect.Equal(t, len(f.outputs())+len(f.letters()), 0)
}
