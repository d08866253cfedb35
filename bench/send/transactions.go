package main

import (
	"fmt"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/waybill-go/waybill/bench/internal/ratio"
	"github.com/waybill-go/waybill/bench/internal/rig"
	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/sender"
)

// A transactor commits the orders in one transaction. Each has its number in a header.
type transactor func(orders []order, first int)

func numberHeader(n int) []byte { return strconv.AppendInt(nil, int64(n), 10) }

func compareTransactions(b broker.Broker, all []order) {
	for _, size := range []int{1, 100} {
		ratio.Compare(fmt.Sprintf("Back-to-back transactions of %d, 2 KB", size), ratio.Target{Speed: 5},
			transactions(b, "Waybill", all[:size], 600, waybillTransactor),
			transactions(b, "bare franz-go, one id", all[:size], 120, franzTransactor))
	}
}

func transactions(b broker.Broker, name string, orders []order, count int, open func(broker.Broker, string) (transactor, func())) ratio.Side {
	return ratio.Side{Name: name, Run: func() (float64, error) {
		topic, remove := rig.Topic(b)
		defer remove()
		commit, done := open(b, topic)
		defer done()
		const warmUp = 10
		var start time.Time
		for i := range warmUp + count {
			if i == warmUp {
				start = time.Now()
			}
			commit(orders, i*len(orders))
		}
		ns := ratio.Since(start, count)
		return ns, checkOrder(b, topic, (warmUp+count)*len(orders))
	}}
}

func checkOrder(b broker.Broker, topic string, want int) error {
	c := rig.Must(consumer.Open(ctx, b, consumer.Config{Topics: []string{topic}, Batch: consumer.Limits{MaxMessages: 10_000}}))
	defer c.Close(ctx)
	next := map[string]int{}
	for seen := 0; seen < want; {
		batch := rig.Must(c.Poll(ctx))
		seen += len(batch.Messages)
		if len(batch.Messages) == 0 {
			return fmt.Errorf("%d of %d messages are committed", seen, want)
		}
		for _, m := range batch.Messages {
			n := rig.Must(strconv.Atoi(string(m.Headers[0].Value)))
			if n < next[string(m.Key)] {
				return fmt.Errorf("key %s is out of order at message %d", m.Key, n)
			}
			next[string(m.Key)] = n + 1
		}
	}
	return nil
}

func waybillTransactor(b broker.Broker, topic string) (transactor, func()) {
	s := rig.Must(sender.New(b, sender.Config{Topic: topic, Transactional: true}))
	pool := rig.Must(sender.NewTransactions(ctx, b, sender.TxConfig{ID: rig.Name()}))
	return func(orders []order, first int) {
		tx := rig.Must(pool.Begin(ctx))
		for i, o := range orders {
			rig.OK(s.SendIn(ctx, tx, sender.Message{Key: o.key, Value: o.value, Headers: []broker.Header{{Key: "n", Value: numberHeader(first + i)}}}))
		}
		rig.OK(tx.Commit(ctx))
	}, func() { rig.OK(pool.Close(ctx)) }
}

func franzTransactor(_ broker.Broker, topic string) (transactor, func()) {
	client := rig.Franz(kgo.DefaultProduceTopic(topic), kgo.TransactionalID(rig.Name()))
	return func(orders []order, first int) {
		rig.OK(client.BeginTransaction())
		records := make([]*kgo.Record, len(orders))
		for i, o := range orders {
			records[i] = &kgo.Record{Key: o.key, Value: o.value, Headers: []kgo.RecordHeader{{Key: "n", Value: numberHeader(first + i)}}}
		}
		rig.OK(client.ProduceSync(ctx, records...).FirstErr())
		rig.OK(client.EndTransaction(ctx, kgo.TryCommit))
	}, client.Close
}
