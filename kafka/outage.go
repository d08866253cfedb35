package kafka

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/waybill-go/waybill/broker"
)

// An outageDetector is a franz-go hook that notices when no server answers a reader. franz-go retries without
// reporting that, so to the caller of Fetch an outage would look like an empty topic.
type outageDetector struct {
	mu      sync.Mutex
	failure error     // the latest, or nil if a server has answered since
	since   time.Time // when the failures began
}

// outageGrace is how long failures must last. It keeps one dead server among live ones from counting as an
// outage.
const outageGrace = 200 * time.Millisecond

// OnBrokerConnect implements kgo.HookBrokerConnect.
func (d *outageDetector) OnBrokerConnect(_ kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	if err != nil && !errors.Is(err, context.Canceled) {
		d.set(err)
	}
}

// OnBrokerE2E implements kgo.HookBrokerE2E.
func (d *outageDetector) OnBrokerE2E(_ kgo.BrokerMetadata, _ int16, e2e kgo.BrokerE2E) {
	// Other errors are our own cancellations, or are followed by a dial.
	if err := e2e.Err(); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		d.set(err)
	}
}

func (d *outageDetector) set(failure error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.failure == nil && failure != nil {
		d.since = time.Now()
	}
	d.failure = failure
}

// err returns the error for Fetch during an outage, and otherwise nil.
func (d *outageDetector) err() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.failure == nil || time.Since(d.since) < outageGrace {
		return nil
	}
	kind := broker.ErrUnavailable
	if errors.Is(classify(d.failure), broker.ErrAuth) {
		kind = broker.ErrAuth
	}
	return fmt.Errorf("%w: %w", kind, d.failure)
}
