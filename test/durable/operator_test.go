package durable_test

import (
	"slices"
	"testing"
	"time"

	"github.com/waybill-go/waybill/await/durable"
	"github.com/waybill-go/waybill/test/expect"
)

// tool opens the tables as an operator's program does, with no group, topics or kinds.
func (f *fixture) tool() *durable.Waits {
	f.Helper()
	return expect.Must(durable.Open(f.ctx, f.db, durable.Config{Dialect: f.Dialect}))(f)
}

func TestListAndStatsTellWhatIsOpenAndOverdue(t *testing.T) {
	onEachDatabase(t, func(f *fixture) {
		f.define("ship")
		f.define("unused")
		in := func(hours time.Duration) time.Time { return time.Now().Add(hours * time.Hour) }
		f.startWaits(order, durable.Wait{Key: "a"}, durable.Wait{Key: "b", Deadline: in(2)}, durable.Wait{Key: "c", Deadline: in(-1)}, durable.Wait{Key: "d", Deadline: in(-3)})
		f.startWaits("ship", durable.Wait{Key: "b", Deadline: in(1)}, durable.Wait{Key: "e", Deadline: in(3)})
		for filter, want := range map[durable.Filter][]string{
			{}:                            {"d", "c", "b", "b", "e", "a"},
			{Kind: "ship"}:                {"b", "e"},
			{Kind: "Ship"}:                nil,
			{Key: "b"}:                    {"b", "b"},
			{Key: "%"}:                    nil,
			{Kind: order, Key: "b"}:       {"b"},
			{Overdue: true}:               {"d", "c"},
			{Kind: "ship", Overdue: true}: nil,
			{Key: "c", Overdue: true}:     {"c"},
		} {
			if got := f.listKeys(filter); !slices.Equal(got, want) {
				f.Errorf("%+v lists %q, want %q", filter, got, want)
			}
		}

		stats := expect.Must(f.waits().Stats(f.ctx))(f)
		oldest := stats[order].Oldest
		expect.Equal(f, oldest.Round(10*time.Minute), 3*time.Hour)
		expect.Equal(f, stats, map[string]durable.Stats{order: {Open: 4, Overdue: 2, Oldest: oldest}, "ship": {Open: 2}, "unused": {}, probe: {}})
		stats = expect.Must(f.tool().Stats(f.ctx))(f)
		expect.Equal(f, []any{len(stats), stats["ship"]}, []any{2, durable.Stats{Open: 2}})
	})
}

func TestListPagesThroughEqualDeadlinesWhileItsCallerCancels(t *testing.T) {
	onEachDatabase(t, func(f *fixture) {
		f.define("ship")
		const n = 600
		deadline := inAnHour()
		var waits []durable.Wait
		for i, key := range numbered("k%d", n) {
			waits = append(waits, durable.Wait{Key: key, Deadline: []time.Time{deadline, {}, deadline}[i%3]})
		}
		f.startWaits(order, waits...)
		f.startWaits("ship", waits...)
		f.db.SetMaxOpenConns(1) // the loop's body needs the connection
		seen := map[string]bool{}
		for row, err := range f.waits().List(f.ctx, durable.Filter{}) {
			expect.OK(f, err)
			if id := row.Kind + " " + row.Key; seen[id] || row.Deadline.IsZero() != (len(seen) >= 2*n*2/3) {
				f.Fatalf("%s comes twice or out of order, after %d others", id, len(seen))
			}
			seen[row.Kind+" "+row.Key] = true
			if len(seen)%100 == 0 {
				expect.OK(f, f.waits().Cancel(f.ctx, row.Kind, row.Key))
			}
		}
		expect.Equal(f, len(seen), 2*n)
		for _, err := range f.waits().List(f.ctx, durable.Filter{}) {
			expect.OK(f, err)
			break
		}
		expect.Equal(f, f.rowsIn("waybill_waits"), 2*n-2*n/100)
	})
}

func TestAnOperatorCancelsAllOfTheWaitsOrNone(t *testing.T) {
	onEachDatabase(t, func(f *fixture) {
		f.kinds[order].OnLate = f.onLate
		f.start("a", "b", "c")
		tool := f.tool()
		err := tool.Cancel(f.ctx, order, "a", "unknown", "b")
		expect.Is(f, err, durable.ErrNotOpen)
		expect.Says(f, err, "unknown")
		expect.Is(f, tool.Cancel(f.ctx, "ship", "a"), durable.ErrNotOpen)
		expect.OK(f, tool.Cancel(f.ctx, order))
		f.leavesOpen("a", "b", "c")
		expect.OK(f, tool.Cancel(f.ctx, order, "a", "b", "a"))
		f.leavesOpen("c")
		expect.OK(f, f.waits().Cancel(f.ctx, order, "c", "c"))
		expect.Equal(f, f.waits().Counts()[order], durable.Counts{Cancelled: 1})
		f.run()
		f.put("a: yes")
		f.sees("a: yes, after cancelled")
	})
}
