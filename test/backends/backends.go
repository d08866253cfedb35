// Package backends gives the suites that hold on every backend their broker.
package backends

import (
	"os"
	"testing"

	"github.com/waybill-go/waybill/broker"
	_ "github.com/waybill-go/waybill/iggy"          // iggy:// and iggy+http://
	_ "github.com/waybill-go/waybill/kafka/kafkago" // kafkago://
	"github.com/waybill-go/waybill/test/testbed"
)

// Env is the variable that holds the URL of a real broker, of any backend.
const Env = "WAYBILL_TEST_BROKER"

// URL returns the broker in Env, or else starts the embedded one.
func URL(t testing.TB) string {
	if url := os.Getenv(Env); url != "" {
		return url
	}
	return testbed.Embedded(t).URL()
}

// Broker connects to URL until the test ends.
func Broker(t testing.TB) broker.Broker {
	t.Helper()
	return testbed.Open(t, URL(t))
}
