package main

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/sender/outbox"
	"github.com/waybill-go/waybill/test/databases"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

// A crasher ends a relay at its first batch's commit, with the outcome unknown.
type crasher struct {
	broker.Broker
	commits bool
	crash   func()
}

func (b crasher) OpenTxProducer(ctx context.Context, id string, timeout time.Duration) (broker.TxProducer, error) {
	p, err := b.Broker.(broker.Transactor).OpenTxProducer(ctx, id, timeout)
	return &crashingProducer{TxProducer: p, crasher: b}, err
}

type crashingProducer struct {
	broker.TxProducer
	crasher  crasher
	numbered bool // the first commit has only the batch number
}

func (p *crashingProducer) Commit(ctx context.Context, consumed ...broker.Consumed) error {
	if !p.numbered {
		p.numbered = true
		return p.TxProducer.Commit(ctx, consumed...)
	}
	defer p.crasher.crash()
	if p.crasher.commits {
		return errors.Join(p.TxProducer.Commit(ctx, consumed...), broker.ErrOutcomeUnknown)
	}
	return errors.Join(p.Abort(ctx), broker.ErrOutcomeUnknown)
}

func TestSettleLetsTheRelayGoOnWithNothingLostOrDoubled(t *testing.T) {
	for _, c := range []struct {
		published  bool
		flag, says string
	}{{true, "", "as published"}, {false, "", "as not published"}, {true, "--sent", "as published"}, {false, "--send-again", "as not published"}} {
		t.Run(fmt.Sprint(c.says, c.flag), func(t *testing.T) {
			databases.Each(t, func(t *testing.T, d databases.DB) {
				s := newShop(t, d)
				if !s.broker.Caps().Transactions {
					t.Skip("SKIPPED: this backend has no transactions")
				}
				cfg := outbox.RelayConfig{ID: testbed.Name(), Logger: s.log}
				s.stage(s.topic, "a0", "a1")
				ctx, crash := context.WithCancel(s.ctx)
				expect.OK(t, s.out.Relay(ctx, crasher{s.broker, c.published, crash}, cfg))
				expect.Eventually(t, "the batch's number is gone", func() bool {
					expect.Must(s.broker.Committed(s.ctx, cfg.ID, s.topic))(t) // it waits for the transaction's end
					expect.Must(testbed.Admin(t, s.url).DeleteGroups(s.ctx, cfg.ID))(t)
					return len(expect.Must(s.broker.Committed(s.ctx, cfg.ID, s.topic))(t)) == 0 &&
						expect.Must(s.broker.Bounds(s.ctx, s.topic))(t)[broker.Partition{Topic: s.topic}].Held == 0
				})
				expect.Is(t, s.out.Relay(s.ctx, s.broker, cfg), outbox.ErrInDoubt)
				s.stage(s.topic, "a2")

				switch c.flag {
				case "--sent":
					s.exits(0, `2 messages for ["`+s.topic, "parked list")
					s.exits(1, "give --sent or --send-again", "parked settle --broker "+testbed.Embedded(t).URL())
				case "--send-again":
					s.exits(2, "give --destination", "parked settle --send-again --destination other")
					s.expect(s.ok("parked settle --ids"), "topic", s.topic+" "+s.topic)
				}
				expect.Says(t, errors.New(s.ok("parked settle "+c.flag)), c.says)
				s.background(func(ctx context.Context) error { return s.out.Relay(ctx, s.broker, cfg) })
				s.parks(0, 0)
				expect.Equal(t, testbed.Values(s.stored()), []string{"a0", "a1", "a2"})
			})
		})
	}
}
