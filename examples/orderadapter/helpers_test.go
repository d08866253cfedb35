package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/sender/outbox"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/pgserver"
	"github.com/waybill-go/waybill/test/testbed"
)

func TestMain(m *testing.M) {
	defer pgserver.CloseShared()
	m.Run()
}

// onEachDatabase gives test the value of $ORDERS_DATABASE.
func onEachDatabase(t *testing.T, test func(t *testing.T, database string)) {
	t.Run("SQLite", func(t *testing.T) { t.Parallel(); test(t, "") })
	t.Run("PostgreSQL", func(t *testing.T) { t.Parallel(); test(t, pgserver.Schema(t)) })
}

func orderXML(no string) string {
	return fmt.Sprintf(`<Order OrderNo="%s"><OrderLines><OrderLine ItemID="LAMP-01"/></OrderLines></Order>`, no)
}

func statusXML(no, status string) string {
	return fmt.Sprintf(`<OrderStatus OrderNo="%s" Status="%s" ShipDate="2027-01-04" Reason="no stock"/>`, no, status)
}

// A shop is the adapter's client.
type shop struct {
	t   *testing.T
	url string
}

type response struct {
	status int
	body   map[string]any
}

func (s shop) call(method, path, body string, header http.Header) response {
	s.t.Helper()
	request := expect.Must(http.NewRequestWithContext(expect.Context(s.t), method, s.url+path, strings.NewReader(body)))(s.t)
	request.Header, request.Close = header, true
	answer, err := http.DefaultClient.Do(request)
	expect.OK(s.t, err)
	defer answer.Body.Close()
	r := response{status: answer.StatusCode}
	if answer.Header.Get("Content-Type") == "application/json" {
		expect.OK(s.t, json.NewDecoder(answer.Body).Decode(&r.body))
	}
	return r
}

func (s shop) get(path string) response      { return s.call("GET", path, "", nil) }
func (s shop) post(document string) response { return s.call("POST", "/orders", document, nil) }

func (s shop) place(numbers ...string) {
	s.t.Helper()
	for _, no := range numbers {
		expect.Equal(s.t, s.post(orderXML(no)), response{201, map[string]any{"orderNo": no, "state": "awaiting"}})
	}
}

// answered returns the order once it has its answer.
func (s shop) answered(no string) map[string]any { return s.past(no, awaiting, escalated) }

// past returns the order once it is in none of the states.
func (s shop) past(no string, states ...any) (order map[string]any) {
	s.t.Helper()
	expect.Eventually(s.t, "a change to "+no, func() bool {
		order = s.get("/orders/" + no).body
		return !slices.Contains(states, order["state"])
	})
	return order
}

// sent waits for the orders to reach the topic, and ends the test unless it has each once and no other.
func sent(t *testing.T, b broker.Broker, topic string, numbers ...string) {
	t.Helper()
	relayed(t, b, topic, orderXML, numbers)
}

// reported is sent for escalations.
func reported(t *testing.T, b broker.Broker, topic string, numbers ...string) {
	t.Helper()
	relayed(t, b, topic, func(no string) string { return `<Escalation OrderNo="` + no + `" Deadline="TIME"/>` }, numbers)
}

var utcTime = regexp.MustCompile(`\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ`)

func relayed(t *testing.T, b broker.Broker, topic string, document func(no string) string, numbers []string) {
	t.Helper()
	var got map[string]string
	expect.Eventually(t, "the messages on the broker", func() bool {
		got = map[string]string{}
		for _, m := range testbed.ReadAll(t, b, topic) {
			// Without broker transactions the relay may repeat itself after a kill, with the same id.
			id, _ := m.Header(outbox.IDHeader)
			if _, exact := b.(broker.Transactor); exact {
				id = []byte(m.Place())
			}
			got[string(id)] = string(m.Key) + " " + utcTime.ReplaceAllString(string(m.Value), "TIME")
		}
		return len(got) >= len(numbers)
	})
	var want []string
	for _, no := range numbers {
		want = append(want, no+" "+document(no))
	}
	expect.Equal(t, slices.Sorted(maps.Values(got)), want)
}
