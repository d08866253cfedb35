package kafkago_test

import (
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/broker/brokertest"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/kafkagotest"
	"github.com/waybill-go/waybill/test/kafkaserver"
	"github.com/waybill-go/waybill/test/testbed"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const goodAccount = kafkaserver.User + ":" + kafkaserver.Password + "@"

// open connects with kafka-go to a kafka:// URL.
func open(t *testing.T, url string) broker.Broker { return testbed.Open(t, kafkagotest.URL(url)) }

func loginURL(t *testing.T, mechanism, account string) string {
	return strings.Replace(expect.Env(t, testbed.KafkaLoginEnv), "://", "://"+account, 1) + "&sasl=" + mechanism
}

// conform loses replies on plainURL, as the marker can't be seen through TLS.
func conform(t *testing.T, url, plainURL string) {
	t.Parallel()
	brokertest.Run(t, testbed.WithKafkaAdmin(plainURL, brokertest.Harness{
		Open: func(t *testing.T) broker.Broker { return open(t, url) },
		OpenLossy: func(t *testing.T) (broker.Broker, func([]byte)) {
			b, network := kafkagotest.Faulty(t, plainURL)
			return b, network.LoseReplyTo
		},
	}))
}

func TestConformance(t *testing.T) {
	url := testbed.KafkaURL(t)
	conform(t, url, url)
}

func TestConformanceWithRoundRobinAndZstd(t *testing.T) {
	url := testbed.KafkaURL(t)
	conform(t, url+"?assignor=roundrobin&compression=zstd&refresh_interval=300ms", url)
}

func TestConformanceWithAClientCertificate(t *testing.T) {
	conform(t, expect.Env(t, testbed.KafkaMutualEnv), expect.Env(t, testbed.KafkaEnv))
}

func TestConformanceWithSCRAMOverTLS(t *testing.T) {
	conform(t, loginURL(t, "scram-sha-512", goodAccount), expect.Env(t, testbed.KafkaEnv))
}
