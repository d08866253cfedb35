package consumer

import (
	"context"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/waybill-go/waybill/broker"
)

// The model is one partition with holes, read under one lease after another.
// Work finishes in any order, and also long after its lease has ended.
func TestTheStoredOffsetIsAlwaysTheLongestFinishedPrefix(t *testing.T) {
	type delivery struct {
		partition *partitionState
		offset    int64
	}
	rapid.Check(t, func(t *rapid.T) {
		var (
			stored, read int64
			holes        = rapid.SliceOfN(rapid.Bool(), 7, 30).Draw(t, "holes")
			open         []delivery
			current      *partitionState
			c            = newCommitter(nil)
		)
		check := func(next int64) {
			want := read
			if i := slices.IndexFunc(open, func(d delivery) bool { return d.partition == current }); i >= 0 {
				want = open[i].offset
			}
			if next != want || next < stored {
				t.Fatalf("stores %d over %d, want %d", next, stored, want)
			}
			stored = next
		}
		assign := func() {
			current, read = newPartitionState(&broker.Lease{Start: stored}, Auto), stored
			c.add(current)
		}
		commit := func(t *rapid.T, failure error) {
			c.send = func(_ context.Context, next map[*broker.Lease]offsetCommit) error {
				if _, ours := next[current.lease]; !ours || len(next) != 1 {
					t.Fatal("commits under a dead lease")
				}
				if failure == nil {
					check(next[current.lease].next)
				}
				return failure
			}
			if err := c.commit(context.Background()); err == nil {
				check(stored) // nothing finished is left uncommitted
			}
		}
		assign()
		t.Repeat(map[string]func(*rapid.T){
			"deliver": func(t *rapid.T) {
				var messages []broker.Message
				for end := read + rapid.Int64Range(1, 12).Draw(t, "offsets"); read < end; read++ {
					if !holes[int(read)%len(holes)] {
						messages, open = append(messages, broker.Message{Offset: read}), append(open, delivery{current, read})
					}
				}
				current.deliver(messages, read)
			},
			"finish": func(t *rapid.T) {
				if len(open) == 0 {
					t.Skip()
				}
				d := rapid.SampledFrom(open).Draw(t, "message")
				s := span{d.offset - rapid.Int64Range(0, 3).Draw(t, "before"), d.offset + rapid.Int64Range(1, 9).Draw(t, "after")}
				d.partition.finish(s)
				open = slices.DeleteFunc(open, func(o delivery) bool { return o.partition == d.partition && s.from <= o.offset && o.offset < s.to })
			},
			"commit":       func(t *rapid.T) { commit(t, nil) },
			"commit fails": func(t *rapid.T) { commit(t, broker.ErrUnavailable) },
			"rebalance": func(t *rapid.T) {
				current.lease.Revoke()
				if next, ok := c.finished(current.lease); ok && rapid.Bool().Draw(t, "orderly") {
					check(next)
				}
				assign()
			},
		})
	})
}

func TestEmptySegmentsAreMergedAndPassNoMessage(t *testing.T) {
	held, idle := newPartitionState(&broker.Lease{}, Auto), newPartitionState(&broker.Lease{}, Auto)
	var b buffer
	b.add(segment{partition: held, messages: []broker.Message{{Offset: 0}}, next: 1})
	for next := range int64(1000) {
		b.add(segment{partition: held, next: next + 2})
		b.add(segment{partition: idle, next: next + 1})
	}
	if len(b) != 1 || held.commitOffset != 0 || idle.commitOffset != 1000 {
		t.Fatal(len(b), held.commitOffset, idle.commitOffset)
	}
	taken := b.front().take(1)
	held.finish(taken.offsetRange().span)
	if held.commitOffset != 1001 {
		t.Fatal(held.commitOffset)
	}
}
