package outbox

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/waybill-go/waybill/test/expect"
)

func TestPausesGrowUntilASendCutsThemShort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := relay{Outbox: new(Outbox), wakeup: make(chan struct{}, 1)}
		r.wakeups.Store("ours", r.wakeup)
		pause := func() (took, next time.Duration) {
			began := time.Now()
			next = expect.Must(r.waitForRows(t.Context(), time.Hour))(t)
			return time.Since(began), next
		}

		r.wakeRelay("partner")
		took, next := pause()
		expect.Equal(t, []time.Duration{took, next}, []time.Duration{time.Hour, 90 * time.Minute})

		r.wakeRelay("ours")
		r.wakeRelay("ours") // it must not block
		took, next = pause()
		expect.Equal(t, []time.Duration{took, next}, []time.Duration{minPollPause, minPollPause})
	})
}
