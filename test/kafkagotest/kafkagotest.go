// Package kafkagotest runs tests on the kafka-go backend. It is apart from testbed
// so that kafka-go stays out of the go.sum of those who import only package kafka.
package kafkagotest

import (
	"strings"
	"testing"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/kafka"
	"github.com/waybill-go/waybill/kafka/kafkago"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/faultnet"
	"github.com/waybill-go/waybill/test/testbed"
)

// URL returns the kafkago:// URL for a kafka:// one.
func URL(url string) string { return strings.Replace(url, "kafka://", "kafkago://", 1) }

// Faulty is testbed.FaultyKafka on kafka-go.
func Faulty(t testing.TB, url string) (*kafkago.Broker, *faultnet.Net) {
	t.Helper()
	network := testbed.Network(t)
	cfg := Config(t, url)
	cfg.Dial = network.Dial
	return testbed.Closing(t, expect.Must(kafkago.Open(expect.Context(t), cfg))(t)), network
}

// Config returns the settings in url.
func Config(t testing.TB, url string) kafkago.Config {
	t.Helper()
	return kafkago.Config{Config: expect.Must(kafka.ConfigFromURL(expect.Must(broker.ParseURL(url))(t)))(t)}
}

// OnBothBackends runs test for kafka:// and kafkago://, with a URL for the server at each.
func OnBothBackends(t *testing.T, test func(t *testing.T, onBackend func(url string) string)) {
	expect.Long(t)
	t.Parallel()
	for name, onBackend := range map[string]func(string) string{"kafka": func(url string) string { return url }, "kafkago": URL} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, onBackend)
		})
	}
}

// FaultyEither is testbed.FaultyKafka or Faulty, as url says.
func FaultyEither(t testing.TB, url string) (broker.Broker, *faultnet.Net) {
	t.Helper()
	if strings.HasPrefix(url, "kafkago:") {
		return Faulty(t, url)
	}
	return testbed.FaultyKafka(t, url)
}

// OpenEither opens cfg with package kafka or kafkago, as the scheme of url says. The Broker ends with the test.
func OpenEither(t testing.TB, url string, cfg kafka.Config) (b broker.Broker, err error) {
	if strings.HasPrefix(url, "kafkago:") {
		b, err = kafkago.Open(expect.Context(t), kafkago.Config{Config: cfg})
	} else {
		b, err = kafka.Open(expect.Context(t), cfg)
	}
	if err != nil {
		return nil, err
	}
	return testbed.Closing(t, b), nil
}
