package main

import (
	"errors"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill-sql/v4/pkg/sql"
	"github.com/ThreeDotsLabs/watermill/components/forwarder"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/waybill-go/waybill/bench/internal/rig"
	"github.com/waybill-go/waybill/sender"
)

// Watermill's two layouts, with 20 times its default batch, and payloads that the server needn't parse.
var (
	logSchema = sql.SubscriberConfig{
		SchemaAdapter:  sql.DefaultPostgreSQLSchema{SubscribeBatchSize: 2000, GeneratePayloadType: bytea},
		OffsetsAdapter: sql.DefaultPostgreSQLOffsetsAdapter{},
	}
	queueSchema = sql.SubscriberConfig{
		SchemaAdapter:  sql.PostgreSQLQueueSchema{SubscribeBatchSize: 2000, GeneratePayloadType: bytea},
		OffsetsAdapter: sql.PostgreSQLQueueOffsetsAdapter{DeleteOnAck: true},
	}
)

func bytea(string) string { return "BYTEA" }

const forwarderTopic = "outbox"

func (l load) watermill(cfg sql.SubscriberConfig) opener {
	cfg.PollInterval = 10 * time.Millisecond
	quiet := watermill.NopLogger{}
	return func(pool *pgxpool.Pool, topic string) contender {
		rows := rig.Must(sql.NewSubscriber(sql.BeginnerFromPgx(pool), cfg, quiet))
		rig.OK(rows.SubscribeInitialize(forwarderTopic))
		write := func(tx pgx.Tx, m sender.Message) error {
			table := rig.Must(sql.NewPublisher(sql.TxFromPgx(tx), sql.PublisherConfig{SchemaAdapter: cfg.SchemaAdapter}, quiet))
			out := message.NewMessage(watermill.NewUUID(), m.Value)
			out.Metadata.Set("key", string(m.Key))
			return forwarder.NewPublisher(table, forwarder.PublisherConfig{ForwarderTopic: forwarderTopic}).Publish(topic, out)
		}

		publisher, done, left := kafkaPublisher(), make(chan struct{}), l.count
		count := func(next message.HandlerFunc) message.HandlerFunc {
			return func(m *message.Message) ([]*message.Message, error) {
				out, err := next(m)
				rig.OK(err)
				left--
				if left == 0 {
					close(done)
				}
				return out, nil
			}
		}
		f := rig.Must(forwarder.NewForwarder(rows, publisher, quiet,
			forwarder.Config{ForwarderTopic: forwarderTopic, Middlewares: []message.HandlerMiddleware{count}}))
		return contender{
			write: write,
			drain: func() error {
				go func() { rig.OK(f.Run(ctx)) }()
				<-done
				return nil
			},
			stop: func() error { return errors.Join(f.Close(), publisher.Close()) },
		}
	}
}

// kafkaPublisher waits for all replicas, as Waybill does, and never lingers.
func kafkaPublisher() *kafka.Publisher {
	cfg := kafka.DefaultSaramaSyncPublisherConfig()
	cfg.Version, cfg.Producer.RequiredAcks = sarama.V3_6_0_0, sarama.WaitForAll
	return rig.Must(kafka.NewPublisher(kafka.PublisherConfig{
		Brokers:               []string{rig.Address()},
		OverwriteSaramaConfig: cfg,
		Marshaler: kafka.NewWithPartitioningMarshaler(func(_ string, m *message.Message) (string, error) {
			return m.Metadata.Get("key"), nil
		}),
	}, watermill.NopLogger{}))
}
