// Command prometheus forwards a topic's messages, and serves the metrics of both
// sides for Prometheus to scrape. The broker is $WAYBILL_BROKER.
//
//	prometheus -topic orders -to shipments -listen 127.0.0.1:9464
package main

import (
	"context"
	"flag"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	_ "github.com/waybill-go/waybill/iggy"
	_ "github.com/waybill-go/waybill/kafka"
	_ "github.com/waybill-go/waybill/kafka/kafkago"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/telemetry"
)

var (
	topic  = flag.String("topic", "orders", "the `topic` to read")
	to     = flag.String("to", "shipments", "the `topic` to send to")
	listen = flag.String("listen", "127.0.0.1:9464", "the `address` of /metrics")
)

func main() {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal kills
	listener, err := net.Listen("tcp", *listen)
	if err == nil {
		err = run(ctx, listener)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, listener net.Listener) error {
	exporter, err := prometheus.New() // it collects the metrics at each scrape
	if err != nil {
		return err
	}
	t, err := telemetry.New(telemetry.Config{MeterProvider: metric.NewMeterProvider(metric.WithReader(exporter))})
	if err != nil {
		return err
	}
	server := &http.Server{Handler: promhttp.Handler(), ReadHeaderTimeout: 10 * time.Second}
	defer server.Close()
	go func() { log.Print(server.Serve(listener)) }()
	log.Printf("metrics on http://%s/metrics", listener.Addr())
	return forward(ctx, t)
}

func forward(ctx context.Context, t *telemetry.Telemetry) error {
	b, err := broker.Open(ctx, os.Getenv("WAYBILL_BROKER"))
	if err != nil {
		return err
	}
	defer b.Close(context.WithoutCancel(ctx))
	if err := broker.CreateTopic(ctx, b, broker.Topic{Name: *to}); err != nil {
		return err
	}
	out, err := sender.New(b, sender.Config{Topic: *to, Tracer: t})
	if err != nil {
		return err
	}
	defer t.WatchSender(out)()

	c, err := consumer.Open(ctx, b, consumer.Config{Topics: []string{*topic}, Group: "forward-" + *to})
	if err != nil {
		return err
	}
	defer t.WatchConsumer(c)()
	return c.Realtime(ctx, consumer.Trigger{}, t.Handler(func(ctx context.Context, d consumer.Delivery) error {
		_, err := out.Send(ctx, sender.Message{Key: d.Key, Value: d.Value, Headers: d.Headers})
		return err
	}))
}
