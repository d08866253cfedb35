package kafka_test

import (
	"context"
	"fmt"
	"log"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/kafka"
	"github.com/waybill-go/waybill/kafka/embedded"
)

// An application's tests can run on the embedded broker.
func ExampleOpen() {
	ctx := context.Background()
	server, err := embedded.Start(embedded.Config{Topics: map[string]int{"orders": 12, "order-status": 1}})
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()

	b, err := kafka.Open(ctx, kafka.Config{Brokers: []string{server.Addr()}, Compression: kafka.Zstd})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer b.Close(ctx)
	fmt.Println(b.Topics(ctx))
	// Output: [order-status orders] <nil>
}

// A requestCounter is a franz-go hook.
type requestCounter struct{ produces atomic.Int64 }

func (c *requestCounter) OnBrokerWrite(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, _ error) {
	if key == kmsg.Produce.Int16() {
		c.produces.Add(1)
	}
}

// franz-go's options add hooks and tuning. Open refuses those that would void a guarantee.
func ExampleConfig_clientOptions() {
	ctx := context.Background()
	server, err := embedded.Start(embedded.Config{Topics: map[string]int{"orders": 1}})
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()

	var counter requestCounter
	cfg := kafka.Config{Brokers: []string{server.Addr()}, ClientOptions: []kgo.Opt{kgo.WithHooks(&counter)}}
	b, err := kafka.Open(ctx, cfg)
	if err != nil {
		fmt.Println(err)
		return
	}
	defer b.Close(ctx)
	stored := make(chan error, 1)
	b.Produce(&broker.Message{Topic: "orders", Value: []byte("<Order/>")}, broker.Route{}, func(err error) { stored <- err })
	err = <-stored
	fmt.Println(counter.produces.Load(), err)

	cfg.ClientOptions = []kgo.Opt{kgo.RequiredAcks(kgo.NoAck())}
	_, err = kafka.Open(ctx, cfg)
	fmt.Println(err)
	// Output:
	// 1 <nil>
	// kafka: unsupported operation: ClientOptions[0] is kgo.RequiredAcks: set Config.Acks
}

// The franz-go client does what Waybill has no method for, such as deleting a topic.
func ExampleBroker_Client() {
	ctx := context.Background()
	server, err := embedded.Start(embedded.Config{Topics: map[string]int{"orders": 1, "old-orders": 1}})
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	b, err := broker.Open(ctx, server.URL())
	if err != nil {
		fmt.Println(err)
		return
	}
	defer b.Close(ctx)

	if k, ok := broker.As[*kafka.Broker](b); ok {
		client, err := k.Client()
		if err == nil {
			_, err = kadm.NewClient(client).DeleteTopic(ctx, "old-orders")
		}
		if err != nil {
			fmt.Println(err)
		}
		fmt.Println(k.Topics(ctx))
	}
	// Output: [orders] <nil>
}

// A rotatingPassword is a SASL mechanism that looks its password up at each login.
type rotatingPassword struct {
	user    string
	current func() string
}

func (rotatingPassword) Name() string { return "PLAIN" }

func (r rotatingPassword) Authenticate(ctx context.Context, host string) (sasl.Session, []byte, error) {
	return plain.Auth{User: r.user, Pass: r.current()}.AsMechanism().Authenticate(ctx, host)
}

// Any of franz-go's sasl.Mechanism can log in.
func ExampleSASL_custom() {
	ctx := context.Background()
	server, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.EnableSASL(), kfake.Superuser("PLAIN", "orders", "hunter2"), kfake.SeedTopics(1, "orders"))
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()

	login := kafka.SASL{Custom: rotatingPassword{user: "orders", current: func() string { return "hunter2" }}}
	b, err := kafka.Open(ctx, kafka.Config{Brokers: server.ListenAddrs(), SASL: login})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer b.Close(ctx)
	fmt.Println(b.Topics(ctx))
	fmt.Println(login)
	// Output:
	// [orders] <nil>
	// kafka.SASL{Custom:(hidden)}
}
