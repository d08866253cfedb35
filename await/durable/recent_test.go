package durable

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/waybill-go/waybill/test/expect"
)

func TestTheIndexFindsWhatASearchOfItsEntriesDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var (
			x    index
			kept []entry
			next int64
		)
		small := rapid.Int64Range(0, 3)
		t.Repeat(map[string]func(*rapid.T){
			"push": func(t *rapid.T) {
				e := entry{lane: small.Draw(t, "lane"), offset: next, dating: dating{latest: small.Draw(t, "time")}, outboxID: uint64(small.Draw(t, "id"))}
				x.push(e)
				kept, next = append(kept, e), next+1
			},
			"pop": func(t *rapid.T) {
				if len(kept) == 0 {
					t.Skip()
				}
				x.pop()
				kept = kept[1:]
			},
			"": func(t *rapid.T) {
				lane, since := small.Draw(t, "lane"), small.Draw(t, "since")
				var got, want []int64
				for i, e := range kept {
					repeat := e.outboxID != 0 && slices.ContainsFunc(kept[:i], func(o entry) bool { return o.lane == lane && o.outboxID == e.outboxID })
					if e.lane == lane && e.latest >= since && !repeat {
						want = append(want, e.offset)
					}
				}
				for _, e := range x.find(sinceByLane{lane: since}) {
					got = append(got, e.offset)
				}
				if !slices.Equal(got, want) || len(x.last) > len(kept) {
					t.Fatalf("found %v and want %v, with %d lanes for %d entries", got, want, len(x.last), len(kept))
				}
			},
		})
	})
}

func TestAFullIndexSaysWhatItNoLongerCovers(t *testing.T) {
	r := &recent{totals: new(recentTotals), maxBytes: 1000}
	r.reset(0, 0)
	entries := make([]entry, maxEntries+10)
	for i := range entries {
		entries[i] = entry{lane: int64(i), offset: int64(i), dating: dating{latest: int64(i)}, size: 100, event: new(event)}
	}
	r.add(entries)
	expect.Equal(t, r.coverage, coverage{start: 10, floor: 9})
	expect.Equal(t, []int64{r.totals.entries.Load(), r.totals.bytes.Load()}, []int64{maxEntries, 1000})
	unseen := &event{lane: -1}
	expect.Equal(t, []bool{r.mayHave(unseen, 9), r.mayHave(unseen, 10), r.mayHave(&event{lane: 10}, 10)}, []bool{true, false, true})

	r.reset(0, never)
	expect.Equal(t, []int64{r.totals.entries.Load(), r.totals.bytes.Load()}, []int64{0, 0})
}
