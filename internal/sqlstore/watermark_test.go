package sqlstore

import (
	"database/sql"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestAWatermarkNeverPassesARow(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		var (
			w       = watermark{epoch: "epoch"}
			last    int64
			visible []int64
			open    = map[string][]int64{}
			names   = []string{"x0", "y0", "z0"}
		)
		mayReadSequence, writer := rapid.Bool().Draw(r, "may read the sequence"), rapid.IntRange(0, len(names)-1)
		observe := func(*rapid.T) {
			writers := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return open[name] == nil })
			w.observe(insertState{"epoch", sql.NullInt64{Int64: last, Valid: mayReadSequence}, writers})
		}
		commit := func(i int) {
			visible = append(visible, open[names[i]]...)
			slices.Sort(visible)
			names[i] += "+"
		}
		poll := func() {
			var ids idRange
			for _, id := range visible {
				ids.add(id)
			}
			w.afterPoll(ids)
		}
		r.Repeat(map[string]func(*rapid.T){
			"insert": func(r *rapid.T) {
				name := names[writer.Draw(r, "writer")]
				last++
				open[name] = append(open[name], last)
			},
			"commit":  func(r *rapid.T) { commit(writer.Draw(r, "writer")) },
			"observe": observe,
			"poll": func(r *rapid.T) {
				poll()
				visible = visible[rapid.IntRange(0, len(visible)).Draw(r, "sent"):]
			},
			"": func(r *rapid.T) {
				if len(visible) > 0 && visible[0] <= w.id {
					r.Fatalf("row %d is under the watermark %d", visible[0], w.id)
				}
			},
		})
		for i := range names {
			commit(i)
		}
		poll()
		observe(r)
		visible = nil
		poll()
		if w.id != last {
			r.Fatalf("the watermark stays at %d of %d", w.id, last)
		}
	})
}
