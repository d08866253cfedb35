package main

import (
	"fmt"
	"testing"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/examples/internal/exampletest"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
	"github.com/waybill-go/waybill/test/wasmtest"
)

func TestEachOrderIsConvertedOnceThoughTheProgramIsKilled(t *testing.T) {
	url, program, module := testbed.KafkaURL(t), exampletest.Build(t), wasmtest.Build(t, "reshape")
	b, cache := testbed.Open(t, url), t.TempDir()
	orders := testbed.Topic(t, b, 1)
	// A static member gets its partitions back without waiting for the dead one's session to end.
	env := []string{"WAYBILL_BROKER=" + exampletest.With(t, url, "instance_id", "only")}
	converted := func() []broker.Message { return testbed.ReadAll(t, b, orders+"-json") }

	invalid := []broker.Message{
		{Topic: orders, Key: []byte("k"), Value: []byte(`<Order OrderNo="Y1">`)},
		{Topic: orders, Key: []byte("k"), Value: []byte(`<Invoice/>`)},
		{Topic: orders, Key: []byte("k")},
	}
	testbed.Put(t, b, invalid...)
	const rounds, each = 3, 1000
	want := map[string][]string{}
	for round := range rounds {
		var values []string
		for i := round * each; i < (round+1)*each; i++ {
			no := fmt.Sprint("Y", i%7)
			values = append(values, fmt.Sprintf(`<Order OrderNo="%s"><OrderLines><OrderLine ItemID="MUG" Quantity="%d"/></OrderLines></Order>`, no, i))
			want[no] = append(want[no], fmt.Sprintf(`{"order":"%s","rush":false,"items":{"MUG":%d}}`, no, i))
		}
		testbed.PutValues(t, b, orders, 0, values...)

		before, run := ends(t, b, orders+"-json"), exampletest.Start(t, program, env, "-topic", orders, "-module", module, "-cache", cache)
		run.Announces("transforming")
		if round < rounds-1 {
			run.Until("progress", func() bool { return ends(t, b, orders+"-json") > before+each/4 })
			run.Kill()
		} else {
			run.Until("the last order", func() bool { return len(converted()) >= rounds*each })
			run.Stop()
		}
	}

	got := map[string][]string{}
	for _, m := range converted() {
		got[string(m.Key)] = append(got[string(m.Key)], string(m.Value))
	}
	expect.Equal(t, got, want)
	var setAside []broker.Message
	for _, m := range testbed.ReadAll(t, b, orders+"-invalid") {
		setAside = append(setAside, expect.Must(consumer.ParseDeadLetter(m))(t).Original)
	}
	expect.Equal(t, testbed.Values(setAside), testbed.Values(invalid))
}

// ends grows with the topic, and costs less than reading it.
func ends(t *testing.T, b broker.Broker, topic string) (sum int64) {
	for _, bounds := range expect.Must(b.Bounds(expect.Context(t), topic))(t) {
		sum += bounds.End
	}
	return sum
}
