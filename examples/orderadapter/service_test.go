package main

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/test/backends"
	"github.com/waybill-go/waybill/test/databases"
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
		orderTopic: testbed.Name(), statusTopic: testbed.Name(), escalationTopic: testbed.Name(), deadline: time.Hour,
	}
}

// serving is starting, but returns once the service is ready.
func serving(t *testing.T, cfg config, answer matchers.Matcher) shop {
	s := starting(t, cfg, answer)
	expect.Eventually(t, "readiness", func() bool { return s.get("/ready").status == 200 })
	return s
}

// starting starts the service, and ends the test unless it shuts down cleanly.
func starting(t *testing.T, cfg config, answer matchers.Matcher) shop {
	listener := expect.Must(net.Listen("tcp", "127.0.0.1:0"))(t)
	done := expect.Go(func() error { defer listener.Close(); return serve(t.Context(), cfg, listener, answer) })
	t.Cleanup(func() { expect.OK(t, expect.Receive(t, done)) })
	return shop{t, "http://" + listener.Addr().String()}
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

func TestTwoReplicasEscalateOnceAndRecordALaterAnswer(t *testing.T) {
	t.Parallel()
	onEachDatabase(t, func(t *testing.T, database string) {
		cfg := newConfig(t, backends.URL(t), database)
		patient := serving(t, cfg, confirmAny)
		cfg.deadline = time.Millisecond
		hasty, b := serving(t, cfg, confirmAny), testbed.Open(t, cfg.broker)
		patient.place("Y0")
		hasty.place("Y1", "Y2", "Y3")
		reported(t, b, cfg.escalationTopic, "Y1", "Y2", "Y3")
		expect.Equal(t, patient.post(orderXML("Y1")), response{200, map[string]any{"orderNo": "Y1", "state": "escalated"}})

		for partition, no := range []string{"Y0", "Y1", "Y2"} {
			testbed.PutValues(t, b, cfg.statusTopic, int32(partition), statusXML(no, "Confirmed"))
			expect.Equal(t, hasty.answered(no)["state"], "confirmed")
		}
		hasty.place("Y4")
		reported(t, b, cfg.escalationTopic, "Y1", "Y2", "Y3", "Y4")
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

// releasedTable is what the first release stored.
const releasedTable = `
CREATE TABLE IF NOT EXISTS adapter_orders (
	order_no    TEXT PRIMARY KEY,
	document    BYTEA NOT NULL,
	state       TEXT NOT NULL DEFAULT 'awaiting',
	ship_date   TEXT NOT NULL DEFAULT '',
	reason      TEXT NOT NULL DEFAULT '',
	wait_cursor TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS adapter_orders_open ON adapter_orders (order_no) WHERE state = 'awaiting';
INSERT INTO adapter_orders (order_no, document, state, wait_cursor) VALUES
	('Y1', '', 'awaiting', '{}'), ('Y2', '', 'awaiting', '{}'), ('Y3', '', 'rejected', '{}')`

func TestOrdersThatTheFirstReleaseLeftAwaitingGetTheirAnswers(t *testing.T) {
	t.Parallel()
	onEachDatabase(t, func(t *testing.T, database string) {
		cfg := newConfig(t, backends.URL(t), database)
		old := databases.DB{Driver: "pgx", Source: database}
		if database == "" {
			old = databases.DB{Driver: "sqlite", Source: filepath.Join(cfg.data, "orders.db") + "?_pragma=journal_mode(wal)"}
		}
		old.RunScript(t, releasedTable)
		b := testbed.Open(t, cfg.broker)
		cfg.statusTopic = testbed.Topic(t, b, 1)
		for _, no := range []string{"Y3", "Y1"} {
			testbed.Put(t, b, broker.Message{Topic: cfg.statusTopic, Value: []byte(statusXML(no, "Confirmed")), Time: time.Now().Add(-time.Hour)})
		}

		cfg.deadline = time.Millisecond
		shop, other := starting(t, cfg, confirmAny), starting(t, cfg, confirmAny) // both try to upgrade
		expect.Equal(t, shop.answered("Y1")["state"], "confirmed")
		expect.Equal(t, shop.past("Y2", awaiting)["state"], "escalated")
		other.place("Y4")
		reported(t, b, cfg.escalationTopic, "Y2", "Y4")
		expect.Equal(t, shop.get("/orders/Y3").body["state"], "rejected")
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
