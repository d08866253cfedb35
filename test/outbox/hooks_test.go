package outbox_test

import (
	"context"
	"sync"
	"time"

	"github.com/waybill-go/waybill/broker"
)

// A step is a point in a relay's dealings with the broker.
type step string

const (
	beforeFence     step = "before fencing"
	beforeReadBack  step = "before reading the number back"
	beforeProduce   step = "before producing"
	beforeCommit    step = "before committing"
	afterCommit     step = "after committing"
	beforeNumbering step = "before storing the first number"
)

// A hook runs at each step, and can fail it. m is set before producing.
type hook func(at step, m *broker.Message) error

// onceAt returns a hook that runs f the first time that the step comes.
func onceAt(want step, f func() error) hook {
	var once sync.Once
	return func(at step, _ *broker.Message) (err error) {
		if at == want {
			once.Do(func() { err = f() })
		}
		return err
	}
}

// withHook returns b with a hook in front of it.
func withHook(b broker.Broker, h hook) broker.Broker {
	if transactor, ok := b.(broker.Transactor); ok {
		return hookedTransactor{hooked{b, h}, transactor}
	}
	return hooked{b, h}
}

type hooked struct {
	broker.Broker
	hook hook
}

func (b hooked) Produce(m *broker.Message, route broker.Route, done func(error)) {
	if b.hook.passes(m, done) {
		b.Broker.Produce(m, route, done)
	}
}

func (h hook) passes(m *broker.Message, done func(error)) bool {
	err := h(beforeProduce, m)
	if err != nil {
		done(err)
	}
	return err == nil
}

func (b hooked) Committed(ctx context.Context, group string, topics ...string) (broker.Offsets, error) {
	if err := b.hook(beforeReadBack, nil); err != nil {
		return nil, err
	}
	return b.Broker.Committed(ctx, group, topics...)
}

func (b hooked) Topics(ctx context.Context) ([]string, error) {
	return b.Broker.(broker.TopicLister).Topics(ctx)
}

type hookedTransactor struct {
	hooked
	transactor broker.Transactor
}

func (b hookedTransactor) OpenTxProducer(ctx context.Context, id string, timeout time.Duration) (broker.TxProducer, error) {
	if err := b.hook(beforeFence, nil); err != nil {
		return nil, err
	}
	p, err := b.transactor.OpenTxProducer(ctx, id, timeout)
	return &hookedProducer{TxProducer: p, hook: b.hook}, err
}

type hookedProducer struct {
	broker.TxProducer
	hook     hook
	messages bool
}

func (p *hookedProducer) Produce(m *broker.Message, route broker.Route, done func(error)) {
	p.messages = true
	if p.hook.passes(m, done) {
		p.TxProducer.Produce(m, route, done)
	}
}

func (p *hookedProducer) Commit(ctx context.Context, consumed ...broker.Consumed) error {
	at := beforeNumbering
	if p.messages {
		at = beforeCommit
	}
	p.messages = false
	if err := p.hook(at, nil); err != nil {
		return err
	}
	if err := p.TxProducer.Commit(ctx, consumed...); err != nil || at == beforeNumbering {
		return err
	}
	return p.hook(afterCommit, nil)
}
