package kafka_test

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/broker/brokertest"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func conform(t *testing.T, url string) {
	brokertest.Run(t, testbed.WithKafkaAdmin(openURL(t, url), brokertest.Harness{
		Open: func(t *testing.T) broker.Broker { return testbed.Open(t, url) },
		// The marker can't be seen through TLS, so this always takes the open listener.
		OpenLossy: func(t *testing.T) (broker.Broker, func([]byte)) {
			b, network := testbed.FaultyKafka(t, openURL(t, url))
			return b, func(value []byte) {
				network.LoseReplyTo(value)
				t.Cleanup(func() { expect.Equal(t, network.Lost(), 1) })
			}
		},
	}))
}

func openURL(t *testing.T, url string) string {
	if expect.Must(broker.ParseURL(url))(t).Query().Has("tls_ca") {
		return expect.Env(t, testbed.KafkaEnv)
	}
	return url
}

func TestConformance(t *testing.T) {
	t.Parallel()
	conform(t, testbed.KafkaURL(t))
}

func TestConformanceWithAnEagerAssignor(t *testing.T) {
	t.Parallel()
	conform(t, testbed.KafkaURL(t)+"?assignor=range&refresh_interval=300ms")
}

func TestConformanceWithTheConsumerProtocol(t *testing.T) {
	t.Parallel()
	conform(t, testbed.KafkaURL(t)+"?group_protocol=consumer")
}

func TestConformanceWithAClientCertificate(t *testing.T) {
	t.Parallel()
	conform(t, expect.Env(t, testbed.KafkaMutualEnv))
}

func TestConformanceWithSCRAMOverTLS(t *testing.T) {
	t.Parallel()
	conform(t, loginURL(t, "scram-sha-512", goodAccount))
}
