package main

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/telemetry"
	"github.com/waybill-go/waybill/test/backends"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

// These tests serve in the test's process, where the race detector sees it, with a native matcher.

var (
	confirmation = matchers.Verdict{Match: true, Payload: []byte(`{"state":"confirmed"}`)}
	confirmAny   = matchers.Func(func(*broker.Message, string) (matchers.Verdict, error) { return confirmation, nil })
)

func newConfig(t *testing.T, broker, database string) config {
	return config{
		broker: broker, database: database, data: t.TempDir(),
		orderTopic: testbed.Name(), statusTopic: testbed.Name(), sweep: 50 * time.Millisecond,
	}
}

// serving returns once the service is ready, and ends the test unless it shuts down cleanly.
func serving(t *testing.T, cfg config, answer matchers.Matcher) shop {
	listener := expect.Must(net.Listen("tcp", "127.0.0.1:0"))(t)
	done := expect.Go(func() error { defer listener.Close(); return serve(t.Context(), cfg, listener, answer) })
	t.Cleanup(func() { expect.OK(t, expect.Receive(t, done)) })
	s := shop{t, "http://" + listener.Addr().String()}
	expect.Eventually(t, "readiness", func() bool { return s.get("/ready").status == 200 })
	return s
}

func TestBadRequestsAreExplainedAndSendNothing(t *testing.T) {
	t.Parallel()
	onEachDatabase(t, func(t *testing.T, database string) {
		cfg := newConfig(t, backends.URL(t), database)
		shop := serving(t, cfg, confirmAny)
		shop.place("Y1")
		for _, c := range []struct {
			got    response
			status int
			says   string
		}{
			{shop.post(""), 400, "line 1"},
			{shop.post("<Order OrderNo=\"Y2\">\n<OrderLines></Order>"), 400, "line 2"},
			{shop.post(`<!DOCTYPE Order [<!ENTITY no "Y2">]><Order OrderNo="&no;"/>`), 400, "entit"},
			{shop.post(`<Invoice OrderNo="Y2"/>`), 400, "needs /Order/@OrderNo"},
			{shop.post(orderXML("..")), 400, "up to 63"},
			{shop.post(orderXML(strings.Repeat("9", 65))), 400, "up to 63"},
			{shop.post(padded("Y2", maxOrderBytes+1)), 413, "1000000 bytes"},
			{shop.post(`<Order OrderNo="Y1"/>`), 409, "a different order"},
			{shop.get("/orders/Y2"), 404, "no such order"},
			{shop.get("/orders/%00%ff"), 404, "no such order"},
		} {
			if c.got.status != c.status || !strings.Contains(fmt.Sprint(c.got.body["error"]), c.says) {
				t.Errorf("got %v, want %d and %q", c.got, c.status, c.says)
			}
		}
		expect.Equal(t, shop.call("POST", "/orders", orderXML("Y2"), http.Header{"Sec-Fetch-Site": {"cross-site"}}).status, 403)
		shop.place("Y3/Ü")
		expect.Equal(t, shop.get("/orders/Y3%2F%C3%9C").body["orderNo"], "Y3/Ü")
		sent(t, testbed.Open(t, cfg.broker), cfg.orderTopic, "Y1", "Y3/Ü")
	})
}

func padded(no string, size int) string {
	return orderXML(no) + strings.Repeat(" ", size-len(orderXML(no)))
}

func TestTheLargestOrderReachesTheWarehouse(t *testing.T) {
	t.Parallel()
	cfg := newConfig(t, backends.URL(t), "")
	cfg.warehouse = true
	shop := serving(t, cfg, confirmAny)
	expect.Equal(t, shop.post(padded("Y1", maxOrderBytes)).status, 201)
	expect.Equal(t, shop.answered("Y1")["state"], "confirmed")
}

func TestAnOrderPostedToTwoReplicasAtOnceIsSentOnce(t *testing.T) {
	t.Parallel()
	onEachDatabase(t, func(t *testing.T, database string) {
		cfg := newConfig(t, backends.URL(t), database)
		replicas := []shop{serving(t, cfg, confirmAny), serving(t, cfg, confirmAny)}
		statuses := make([]int, 8)
		var posts sync.WaitGroup
		for i := range statuses {
			posts.Go(func() { statuses[i] = replicas[i%2].post(orderXML("Y1")).status })
		}
		posts.Wait()
		slices.Sort(statuses)
		expect.Equal(t, statuses, []int{200, 200, 200, 200, 200, 200, 200, 201})

		b := testbed.Open(t, cfg.broker)
		testbed.PutValues(t, b, cfg.statusTopic, 0, statusXML("Y1", "Confirmed"))
		replicas[0].answered("Y1")
		expect.Equal(t, replicas[1].post(orderXML("Y1")), response{200, map[string]any{"orderNo": "Y1", "state": "confirmed"}})
		replicas[1].place("Y2")
		sent(t, b, cfg.orderTopic, "Y1", "Y2")
	})
}

func TestAnAnswerThatWasMishandledComesAgain(t *testing.T) {
	t.Parallel()
	var calls atomic.Int32
	cfg := newConfig(t, backends.URL(t), "")
	shop := serving(t, cfg, matchers.Func(func(*broker.Message, string) (matchers.Verdict, error) {
		switch calls.Add(1) {
		case 1:
			return matchers.Verdict{}, errors.New("out of time")
		case 2:
			return matchers.Verdict{Match: true, Payload: []byte("no outcome")}, nil
		}
		return confirmation, nil
	}))
	shop.place("Y1")
	testbed.PutValues(t, testbed.Open(t, cfg.broker), cfg.statusTopic, 0, statusXML("Y1", "Confirmed"))
	expect.Equal(t, shop.answered("Y1")["state"], "confirmed")
}

func TestAnOpenOrdersCursorFollowsTheLog(t *testing.T) {
	t.Parallel()
	onEachDatabase(t, func(t *testing.T, database string) {
		cfg := newConfig(t, backends.URL(t), database)
		serving(t, cfg, confirmAny).place("Y1")
		testbed.PutValues(t, testbed.Open(t, cfg.broker), cfg.statusTopic, 1, statusXML("Y2", "Received"), statusXML("Y2", "Confirmed"))
		db := expect.Must(openStore(expect.Context(t), cfg))(t)
		defer db.Close()
		expect.Eventually(t, "a saved cursor", func() bool {
			saved := expect.Must(db.open(expect.Context(t)))(t)["Y1"]
			return strings.Contains(string(expect.Must(saved.MarshalText())(t)), "[0,2,0]")
		})
	})
}

func TestDuringABrokerOutageItIsNotReadyButKeepsOrders(t *testing.T) {
	t.Parallel()
	expect.Long(t)
	url, restart := testbed.RestartableKafka(t)
	cfg := newConfig(t, url, "")
	shop := serving(t, cfg, confirmAny)
	restart(func() {
		expect.Eventually(t, "the outage", func() bool { return shop.get("/ready").status != 200 })
		expect.Equal(t, shop.get("/ready"), response{503, map[string]any{"database": true, "broker": false}})
		shop.place("Y1")
	})
	expect.Eventually(t, "readiness", func() bool { return shop.get("/ready").status == 200 })
	sent(t, testbed.Open(t, url), cfg.orderTopic, "Y1")
}

func TestAHubThatHasStoppedEndsTheService(t *testing.T) {
	t.Parallel()
	ctx, b, cfg := expect.Context(t), backends.Broker(t), newConfig(t, "", "")
	db := expect.Must(openStore(ctx, cfg))(t)
	defer db.Close()
	tel := expect.Must(telemetry.New(telemetry.Config{}))(t)
	answers := expect.Must(openAnswers(ctx, b, testbed.Topic(t, b, 1), confirmAny, db, tel))(t)
	defer shut(answers.close)
	expect.OK(t, b.Close(ctx))
	expect.Is(t, answers.sweepEvery(ctx, cfg.sweep), broker.ErrClosed)
}
