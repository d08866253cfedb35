package main

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/waybill-go/waybill/examples/internal/exampletest"
	"github.com/waybill-go/waybill/test/backends"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
	"github.com/waybill-go/waybill/test/wasmtest"
)

// TestTheProgram runs the real binary with the real Wasm matcher.
func TestTheProgram(t *testing.T) {
	t.Parallel()
	program, module, compiled := exampletest.Build(t), wasmtest.Build(t, "answer"), t.TempDir()
	newData := func(t *testing.T) string {
		data := t.TempDir()
		expect.OK(t, os.Symlink(compiled, filepath.Join(data, "compiled"))) // so that the module is compiled once
		return data
	}
	start := func(t *testing.T, broker, database string, args ...string) (*exampletest.Run, shop) {
		env := []string{"WAYBILL_BROKER=" + broker, "ORDERS_DATABASE=" + database, "OTEL_METRIC_EXPORT_INTERVAL=200"}
		run := exampletest.Start(t, program, env, append(args, "-listen", "127.0.0.1:0", "-matcher", module)...)
		return run, shop{t, run.Announces(`taking orders url=(\S+)/orders`)[0]}
	}

	t.Run("by itself, killed before its warehouse opens", func(t *testing.T) {
		const trace = "0af7651916cd43dd8448eb211c80319c"
		data, telemetry := newData(t), filepath.Join(t.TempDir(), "telemetry.jsonl")
		run, shop := start(t, "", "", "-data", data)
		shop.place("Y1")
		run.Kill()

		run, shop = start(t, "", "", "-data", data, "-warehouse", "-telemetry", telemetry)
		sample := string(expect.Must(os.ReadFile("order.xml"))(t))
		expect.Equal(t, shop.call("POST", "/orders", sample, http.Header{"Traceparent": {"00-" + trace + "-b7ad6b7169203331-01"}}).status, 201)
		expect.Equal(t, shop.post(`<Order OrderNo="Y2"/>`).status, 201)
		expect.Equal(t, shop.answered("Y1")["state"], "confirmed")
		expect.Equal(t, shop.answered("Y1001")["state"], "confirmed")
		expect.Equal(t, shop.answered("Y2"), map[string]any{"orderNo": "Y2", "state": "rejected", "reason": "the order has no lines"})
		expect.Eventually(t, "the gauges are exported", func() bool {
			exported := string(expect.Must(os.ReadFile(telemetry))(t))
			return strings.Contains(exported, "waybill.waits.open") && strings.Contains(exported, "waybill.outbox.rows")
		})
		run.Stop()
		if regexp.MustCompile("ERROR|shutting down").MatchString(run.Output()) {
			t.Error("it complained")
		}

		exported, spans := string(expect.Must(os.ReadFile(telemetry))(t)), map[string]int{}
		for line := range strings.Lines(exported) {
			var span struct {
				Name        string
				SpanContext struct{ TraceID string }
			}
			expect.OK(t, json.Unmarshal([]byte(line), &span))
			if span.SpanContext.TraceID == trace {
				spans[span.Name]++
			}
		}
		expect.Equal(t, spans, map[string]int{"create orders": 1, "process orders": 1, "send order-status": 2, "record answer": 1})
		for _, metric := range []string{"waybill.matcher.duration", "waybill.sender.messages", "waybill.waits.ended"} {
			if !strings.Contains(exported, metric) {
				t.Errorf("%s wasn't exported", metric)
			}
		}
	})

	t.Run("killed between the order and the answer", func(t *testing.T) {
		onEachDatabase(t, func(t *testing.T, database string) {
			url, orders, statuses, escalations := backends.URL(t), testbed.Name(), testbed.Name(), testbed.Name()
			b, args := testbed.Open(t, url), []string{"-data", newData(t), "-orders", orders, "-statuses", statuses, "-escalations", escalations}
			url = rejoinsSoon(t, url)
			run, shop := start(t, url, database, args...)
			shop.place("Y1", "Y2", "Y3")
			sent(t, b, orders, "Y1", "Y2", "Y3")
			shop.place("Y4") // this one may still be in the outbox
			run.Kill()

			testbed.PutValues(t, b, statuses, 1, "not XML", statusXML("Y1", "Received"), statusXML("Y3", "Received"),
				statusXML("Y1", "Confirmed"), statusXML("Y2", "Rejected"), statusXML("Y2", "Confirmed"))
			run, shop = start(t, url, database, append(args, "-deadline", "1s")...)
			expect.Equal(t, shop.answered("Y1"), map[string]any{"orderNo": "Y1", "state": "confirmed", "shipDate": "2027-01-04"})
			expect.Equal(t, shop.answered("Y2"), map[string]any{"orderNo": "Y2", "state": "rejected", "reason": "no stock"})
			expect.Equal(t, shop.post(orderXML("Y3")), response{200, map[string]any{"orderNo": "Y3", "state": "awaiting"}})

			testbed.PutValues(t, b, statuses, 2, statusXML("Y3", "Confirmed"))
			expect.Equal(t, shop.answered("Y3")["state"], "confirmed")

			// Both deadlines pass while it is down, and Y5 has its answer by then.
			placed := time.Now()
			shop.place("Y5", "Y6")
			run.Kill()
			testbed.PutValues(t, b, statuses, 0, statusXML("Y5", "Confirmed"))
			inTime := time.Since(placed) < time.Second // on a very slow machine it isn't
			time.Sleep(time.Second)
			run, shop = start(t, url, database, args...)
			expect.Equal(t, shop.answered("Y5")["state"], "confirmed")
			expect.Equal(t, shop.past("Y6", awaiting)["state"], "escalated")
			sent(t, b, orders, "Y1", "Y2", "Y3", "Y4", "Y5", "Y6")
			if inTime {
				reported(t, b, escalations, "Y6")
			}
			run.Stop()
		})
	})
}

// rejoinsSoon keeps a restarted program from waiting long for its killed self to leave the group.
func rejoinsSoon(t *testing.T, url string) string {
	switch {
	case strings.HasPrefix(url, "kafka:"):
		return exampletest.With(t, url, "instance_id", "only")
	case strings.HasPrefix(url, "iggy"):
		return exampletest.With(t, url, "session_timeout", "2s")
	}
	return exampletest.With(t, url, "session_timeout", "6s")
}
