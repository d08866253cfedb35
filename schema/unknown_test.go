package schema_test

import (
	"context"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/schema"
	"github.com/waybill-go/waybill/test/expect"
)

// changing opens a registry whose replies a test can replace.
func changing(t *testing.T, first replies) (r *schema.Registry, replace func(replies)) {
	t.Parallel()
	var current atomic.Pointer[replies]
	current.Store(&first)
	url := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { current.Load().ServeHTTP(w, r) }))
	return open(t, schema.Config{URL: url, Timeout: expect.Patience}), func(next replies) { current.Store(&next) }
}

func resolved(t *testing.T, r *schema.Registry, m *broker.Message) error {
	expect.Eventually(t, "the outage ends", func() bool { return r.Resolve(t.Context(), m) == nil })
	_, err := m.JSON()
	return err
}

func TestANewMessageWaitsForAReplicaThatLags(t *testing.T) {
	r, replace := changing(t, replies{})
	m := framed(7)
	for _, useless := range []time.Duration{-time.Hour, time.Hour} {
		m.Time = time.Now().Add(useless)
		expect.Is(t, resolved(t, r, m), broker.ErrUnknownSchema)
	}
	m.Time = time.Now().Add(2 * time.Second)
	expect.Is(t, r.Resolve(expect.Within(t, 300*time.Millisecond), m), context.DeadlineExceeded)
	replace(oneSchema)
	expect.OK(t, resolved(t, r, m))
}

func TestASenderWaitsForAReplicaThatLags(t *testing.T) {
	t.Parallel()
	const reply = `{"id":7,"version":1,"schema":"Order"}`
	var requests atomic.Int32
	url := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		all := replies{"/subjects/orders-value/versions/latest": reply}
		if requests.Add(1) > 2 {
			all["/schemas/ids/7"] = reply
		}
		all.ServeHTTP(w, r)
	}))
	expect.Must(open(t, schema.Config{URL: url, Timeout: expect.Patience}).Encoder(schema.Subject{}).Encode(t.Context(), "orders", []byte("1")))(t)
}

func TestARegistryThatHasLostItsSchemasIsDown(t *testing.T) {
	r, replace := changing(t, oneSchema)
	expect.OK(t, resolved(t, r, framed(7)))
	replace(replies{})
	err := r.Resolve(t.Context(), framed(8))
	expect.Is(t, err, broker.ErrUnavailable)
	expect.Says(t, err, "lost schema 7")
	replace(oneSchema)
	expect.Is(t, resolved(t, r, framed(8)), broker.ErrUnknownSchema)
}

func TestARegistryThatIsEmptyFromTheStartIsDown(t *testing.T) {
	r, replace := changing(t, replies{"/subjects": `[]`})
	err := r.Resolve(t.Context(), framed(7))
	expect.Is(t, err, broker.ErrUnavailable)
	expect.Says(t, err, "no subjects")
	replace(replies{"/subjects": `["other"]`})
	expect.Is(t, resolved(t, r, framed(7)), broker.ErrUnknownSchema)
}

func TestAReaderThatComesBackSeldomGetsTheAnswer(t *testing.T) {
	r, _ := changing(t, replies{})
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	expect.Eventually(t, "the answer is there", func() bool {
		time.Sleep(400 * time.Millisecond) // longer than an answer that has been read is kept
		return r.Resolve(ended, framed(7)) == nil
	})
}
