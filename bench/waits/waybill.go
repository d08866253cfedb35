package main

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/waybill-go/waybill/await"
	"github.com/waybill-go/waybill/await/durable"
	"github.com/waybill-go/waybill/bench/internal/effects"
	"github.com/waybill-go/waybill/bench/internal/rig"
	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer/inbox/pgxinbox"
	"github.com/waybill-go/waybill/sender"
)

const (
	kindName = "confirmation"
	// waybillConns covers the callers, the inbox's default Concurrency, and the work in the background.
	waybillConns = callers + 12
)

var (
	singly = durable.Kind{OnTimeout: pgxinbox.Func(onTimeout), OnReply: pgxinbox.Func(func(ctx context.Context, tx pgx.Tx, r durable.Reply) error {
		return upsertEach(ctx, tx, orderOf(r.Wait.Key))
	})}
	together = durable.Kind{OnTimeout: pgxinbox.Func(onTimeout), OnReplies: pgxinbox.Func(func(ctx context.Context, tx pgx.Tx, replies []durable.Reply) error {
		orders := make([]order, len(replies))
		for i := range replies {
			orders[i] = orderOf(replies[i].Wait.Key)
		}
		return upsertTogether(ctx, tx, orders...)
	})}
)

func onTimeout(ctx context.Context, tx pgx.Tx, w durable.Row) error {
	return upsertEach(ctx, tx, orderOf(w.Key))
}

// A replica has one kind of wait, and the default settings.
type replica struct {
	*effects.Site
	broker broker.Broker
	topics []string
	kind   durable.Kind

	waits      *durable.Waits
	definition *durable.Definition
	stop       func()
}

// run begins as a new process would, with nothing but the tables.
func (r *replica) run() {
	cfg := durable.Config{Group: r.Name, Topics: map[string]await.Key{}}
	for _, topic := range r.topics {
		cfg.Topics[topic] = await.ByKey()
	}
	waits := rig.Must(durable.Setup(ctx, r.DB, cfg))
	r.waits, r.definition = waits, waits.Define(kindName, r.kind)
	r.stop = rig.Background(func(ctx context.Context) error { return waits.Run(ctx, r.broker) })
}

// start returns when the replica has given each wait its round, since that write is part of a wait's cost.
func (r *replica) start(orders []order) { r.startInGroups(orders, 1) }

// prepare returns when each partition has looked back too, as it has for a wait that is a second old.
func (r *replica) prepare(orders []order) {
	r.startInGroups(orders, 100)
	untilTrue(r.Pool, `SELECT coalesce(min(checked), -1) >= (SELECT last_round FROM waybill_waits_state) FROM waybill_waits_progress`)
}

func (r *replica) startInGroups(orders []order, size int) {
	inParallel(callers, orders, size, func(group []order) error { return r.startTogether(group, time.Now().Add(timeout)) })
	untilTrue(r.Pool, `SELECT coalesce(min(round), 1) > 0 FROM waybill_waits`)
}

func (r *replica) startTogether(orders []order, deadline time.Time) error {
	return pgx.BeginFunc(ctx, r.Pool, func(tx pgx.Tx) error {
		for _, o := range orders {
			if err := r.definition.Start(ctx, durable.Pgx(tx), durable.Wait{Key: o.key(), Args: o, Deadline: deadline}); err != nil {
				return err
			}
		}
		return nil
	})
}

// replied is how many replies have ended a wait since run, and been committed.
func (r *replica) replied() int { return int(r.waits.Counts()[kindName].Replied) }

func (r *replica) awaitReplied(n int) {
	until("the replies are handled", time.Millisecond, func() bool { return r.replied() >= n })
}

// A waybillService is a replica with a site and topics of its own, and the senders of its replies.
type waybillService struct {
	replica
	senders []*sender.Sender
	removes []func()
}

func newWaybill(b broker.Broker, postgres *rig.Postgres, topics int, kind durable.Kind) *waybillService {
	s := &waybillService{replica: replica{Site: effects.NewSite(postgres, waybillConns), broker: b, kind: kind}}
	for range topics {
		topic, remove := rig.Topic(b)
		s.topics, s.removes = append(s.topics, topic), append(s.removes, remove)
		s.senders = append(s.senders, rig.Must(sender.New(b, sender.Config{Topic: topic})))
	}
	s.run()
	return s
}

// reply returns when the replies are stored. The topics take turns.
func (s *waybillService) reply(orders []order) {
	for i, o := range orders {
		m := sender.Message{Key: []byte(o.key()), Value: []byte(o.reply())}
		rig.OK(s.senders[i%len(s.senders)].SendAsync(ctx, m, nil))
	}
	for _, each := range s.senders {
		rig.OK(each.Flush(ctx))
	}
}

func (s *waybillService) complete(orders []order) {
	before := s.replied()
	s.reply(orders)
	s.awaitReplied(before + len(orders))
}

func (s *waybillService) close() {
	s.stop()
	for i, each := range s.senders {
		rig.OK(each.Close(ctx))
		s.removes[i]()
	}
	s.Drop()
}
