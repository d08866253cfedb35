package telemetry_test

import (
	"os"
	"testing"
	"time"

	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/pipe"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
	"github.com/waybill-go/waybill/test/wasmtest"
	"github.com/waybill-go/waybill/wasm"
)

func (b *bed) load(module []byte) *wasm.Module {
	return testbed.Closing(b.T, expect.Must(wasm.Load(b.ctx, module, wasm.Config{Timeout: time.Minute}))(b.T))
}

// hashes returns the series of waybill.module.info, as names by hash.
func (b *bed) hashes() map[string]string {
	names := map[string]string{}
	for _, m := range b.collectAll() {
		if m.Name != "waybill.module.info" {
			continue
		}
		for _, p := range m.Data.(metricdata.Gauge[int64]).DataPoints {
			name, _ := p.Attributes.Value("waybill.name")
			hash, _ := p.Attributes.Value("waybill.module.sha256")
			names[hash.AsString()] = name.AsString()
		}
	}
	return names
}

func (b *bed) wantMetrics(want map[string]float64) {
	b.Helper()
	all, got := b.collect(), map[string]float64{}
	for name := range want {
		got[name] = all[name]
	}
	expect.Equal(b.T, got, want)
}

func TestAPipesCountsOutlastItsWatch(t *testing.T) {
	b := newBed(t)
	messages := testbed.Messages(b.topic, 0, "first", "bad", "skipped", "skipped", "second", "third")
	for _, i := range []int{0, 1, 4, 5} {
		messages[i].Key = []byte("k")
	}
	testbed.Put(t, b.broker, messages...)
	p := testbed.Closing(t, expect.Must(pipe.Open(b.ctx, b.broker, b.broker, pipe.Config{
		Consumer: consumer.Config{Topics: []string{b.topic}, Group: testbed.Name()},
		Matcher:  matchers.Key("k"), Transform: b.Transform("stamp", b.load(wasmtest.Stamp(1))),
		Topic: testbed.Topic(t, b.broker, 1), DeadLetterTopic: testbed.Topic(t, b.broker, 1),
	}))(t))
	stop := b.WatchPipe(p)
	expect.OK(t, p.RunToEnd(b.ctx))
	stop()
	b.wantMetrics(map[string]float64{
		"waybill.pipe.read": 6, "waybill.pipe.skipped": 2, "waybill.pipe.set_aside": 1, "waybill.pipe.sent": 3,
		"waybill.transform.messages": 4, "waybill.transform.outputs": 3, "waybill.transform.failures": 1,
		"waybill.consumer.messages set aside": 1,
	})
	expect.Equal(t, b.collect()["waybill.transform.duration"] > 0, true)
}

func TestMetricsGiveTheHashThatRunsAndCountReplacements(t *testing.T) {
	b := newBed(t)
	status := expect.Must(os.ReadFile("../../wasm/testdata/status.wasm"))(t)
	matcher, first, second := b.load(status), b.load(wasmtest.Stamp(1)), b.load(wasmtest.Stamp(2))
	s := wasm.NewSwappable(first)
	b.Matcher("status", matcher)
	b.Matcher("native", matchers.Key("k"))
	b.Transform("stamp", s)
	expect.Equal(t, b.hashes(), map[string]string{matcher.SHA256(): "status", first.SHA256(): "stamp"})

	expect.OK(t, s.Swap(b.ctx, second))
	expect.Says(t, s.Swap(b.ctx, b.load(status)), "can't replace")
	expect.Equal(t, b.hashes(), map[string]string{matcher.SHA256(): "status", second.SHA256(): "stamp"})
	b.wantMetrics(map[string]float64{"waybill.module.swaps replaced": 1, "waybill.module.swaps refused": 1})

	// A counter must not fall when its name gets another Swappable.
	s = wasm.NewSwappable(b.load(wasmtest.Stamp(3)))
	b.Transform("stamp", s)
	expect.OK(t, s.Swap(b.ctx, b.load(wasmtest.Stamp(4))))
	b.wantMetrics(map[string]float64{"waybill.module.swaps replaced": 2, "waybill.module.swaps refused": 1})
}
