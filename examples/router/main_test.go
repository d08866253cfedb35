package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/examples/internal/exampletest"
	"github.com/waybill-go/waybill/test/backends"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/iggyserver"
	"github.com/waybill-go/waybill/test/testbed"
	"github.com/waybill-go/waybill/test/wasmtest"
)

func TestRushOrdersAreCopiedAndBadOnesBecomeDeadLetters(t *testing.T) {
	from, to := backends.URL(t), os.Getenv(iggyserver.Env)
	if to == "" {
		t.Logf("SKIPPED: Iggy as the router's target needs $%s; a second Kafka stands in", iggyserver.Env)
		to = testbed.Embedded(t).URL()
	}
	source, target := testbed.Open(t, from), testbed.Open(t, to)
	orders, headers := testbed.Topic(t, source, 1), []broker.Header{{Key: "source", Value: []byte("shop")}}

	const malformed = `<Order OrderNo="Y1" Priority="rush">`
	large := `<Order OrderNo="Y2" Priority="rush">` + strings.Repeat(" ", 20_000) + `</Order>`
	testbed.PutValues(t, source, orders, 0, malformed, large)
	var all []broker.Message
	want := map[string][]string{}
	for i := range 60 {
		key, priority := fmt.Sprint("Y", i%5), []string{"normal", "rush"}[i%2]
		value := fmt.Sprintf(`<Order OrderNo="%s" Priority="%s" Version="%d"/>`, key, priority, i)
		all = append(all, broker.Message{Topic: orders, Key: []byte(key), Value: []byte(value), Headers: headers})
		if priority == "rush" {
			want[key] = append(want[key], value)
		}
	}
	testbed.Put(t, source, all...)

	run := exampletest.Start(t, exampletest.Build(t),
		[]string{"ROUTER_FROM=" + from, "ROUTER_TO=" + exampletest.With(t, to, "max_message_bytes", "10000")},
		"-topic", orders, "-filter", wasmtest.Build(t, "priority"))
	run.Announces("routing")
	run.Until("the copies and the dead letters", func() bool {
		return len(testbed.ReadAll(t, target, orders+"-rush")) >= 30 && len(testbed.ReadAll(t, source, orders+"-dead")) >= 2
	})
	run.Stop()

	got := map[string][]string{}
	for _, m := range testbed.ReadAll(t, target, orders+"-rush") {
		got[string(m.Key)] = append(got[string(m.Key)], string(m.Value))
		expect.Equal(t, m.Headers, headers)
	}
	expect.Equal(t, got, want)

	var letters []consumer.DeadLetter
	for _, m := range testbed.ReadAll(t, source, orders+"-dead") {
		letters = append(letters, expect.Must(consumer.ParseDeadLetter(m))(t))
	}
	slices.SortFunc(letters, func(a, b consumer.DeadLetter) int { return int(a.Original.Offset - b.Original.Offset) })
	expect.Equal(t, len(letters), 2)
	for i, want := range []struct{ value, reason string }{{malformed, "not an order"}, {large, "too large"}} {
		if string(letters[i].Original.Value) != want.value || !strings.Contains(letters[i].Reason, want.reason) {
			t.Errorf("letter %d is %.50q because %q, want the reason %q", i, letters[i].Original.Value, letters[i].Reason, want.reason)
		}
	}
	lag := expect.Must(consumer.Lag(expect.Context(t), source, consumer.Config{Topics: []string{orders}, Group: "router-" + orders + "-rush"}))(t)
	expect.Equal(t, lag[0].Lag, 0)
}
