package services_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/waybill-go/waybill/config"
	_ "github.com/waybill-go/waybill/iggy"          // iggy://
	_ "github.com/waybill-go/waybill/kafka/kafkago" // kafkago://
	"github.com/waybill-go/waybill/test/expect"
)

func TestABrokerURLIsReportedWithItsSourceAndNoSecrets(t *testing.T) {
	for url, want := range map[string]string{
		"iggy://me:s3cr3t@a:1/stream?token=s3cr3t&token_env=T&pwd=s3cr3t": "iggy://me:(hidden)@a:1/stream?token=(hidden)&token_env=(hidden)&pwd=(hidden)",
		"iggy://a:1/stream?user=me%40shop&token=s3cr3t s3cr3t":            "iggy://a:1/stream?user=me%40shop&token=(hidden)",
		"kafkago://me:s3cr3t%40@a:1,[::1]:2?sasl=plain&tls=true":          "kafkago://me:(hidden)@a:1,[::1]:2?sasl=plain&tls=true",
	} {
		file := expect.Must(load(t, "senders:\n  A:\n    topic: a\n    broker: "+url, ""))(t)
		settings := expect.Must(file.Service("A"))(t).Settings
		got := settings[slices.IndexFunc(settings, func(s config.Setting) bool { return s.Key == "broker" })]
		expect.Equal(t, []any{got.Value, got.Source.Line}, []any{want, 4})
	}
}

func TestAKafkaGoURLIsCheckedAtLoad(t *testing.T) {
	for fields, want := range map[string]string{
		`topic: a b, broker: "kafkago://localhost"`:                                           "Kafka topic",
		`topic: a, broker: "kafkago://localhost?acks=7"`:                                      "acks",
		`topic: a, broker: "kafkago://localhost", transactional: true, transactions: {id: d}`: "the backend kafka",
	} {
		_, err := load(t, "senders:\n  A: {"+fields+"}", "")
		mistakes, _ := errors.AsType[config.Mistakes](err)
		expect.Equal(t, len(mistakes), 1)
		expect.Equal(t, mistakes[0].Line, 2)
		expect.Says(t, mistakes[0], want)
	}
}
