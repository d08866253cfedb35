package check_test

import (
	"slices"
	"testing"

	"github.com/waybill-go/waybill/test/chaos/check"
	h "github.com/waybill-go/waybill/test/chaos/history"
)

func TestEffects(t *testing.T) {
	// Two producers take turns on order 7, so its ids don't rise. The second never learnt of its commit.
	first, second, third := h.FirstID(2).Of(7), h.FirstID(1).Of(7), (h.FirstID(2) + 1).Of(7)
	other, undone, failed, doubtful := h.FirstID(3).Of(8), h.FirstID(4).Of(7), h.FirstID(5).Of(7), h.FirstID(6).Of(7)
	applied := func(ids ...h.ID) func(*check.Run) {
		return func(r *check.Run) { r.Tables.Applied[7] = ids }
	}
	repeatInTopic := func(r *check.Run) { r.Orders = log(first, second, second, third, other) }
	atLeastOnce := func(r *check.Run) { r.Tables.AtLeastOnce = true }
	withoutIDs := func(r *check.Run) { r.Tables.WithoutIDs = true }
	also := func(e h.Event) func(*check.Run) {
		return func(r *check.Run) { r.Events = slices.Values(append(slices.Collect(r.Events), e)) }
	}
	want := func(count check.Count, n int) func(*check.Run) {
		return func(r *check.Run) { r.Minimum[count] = n }
	}
	type changes = []func(*check.Run)

	for name, c := range map[string]struct {
		changes changes
		want    check.Anomaly
	}{
		"clean":                           {changes{want(check.Applied, 4), want(check.Parked, 1), want(check.Held, 2), want(check.DatabaseKills, 1)}, ""},
		"the first is lost":               {changes{applied(second, third)}, check.Lost},
		"one in doubt is lost":            {changes{applied(first, third)}, check.Lost},
		"the last is lost":                {changes{applied(first, second)}, check.Lost},
		"a whole order is lost":           {changes{func(r *check.Run) { delete(r.Tables.Applied, 8) }}, check.Lost},
		"the database has lost a commit":  {changes{also(done(h.FirstID(9).Of(7)))}, check.Lost},
		"repeated at once":                {changes{applied(first, second, second, third)}, check.Repeated},
		"repeated by an old owner":        {changes{applied(first, second, third, first, second)}, check.Repeated},
		"a held one overtakes":            {changes{applied(first, third, second)}, check.Reordered},
		"a rolled-back one takes effect":  {changes{applied(first, undone, second, third)}, check.FailedRead},
		"a failed one takes effect":       {changes{applied(first, second, third, failed)}, check.FailedRead},
		"an uncommitted one takes effect": {changes{applied(first, second, third, doubtful)}, check.Phantom},
		"a garbled one takes effect":      {changes{func(r *check.Run) { r.Tables.Applied[0] = []h.ID{h.Garbled} }}, check.Phantom},
		"left parked":                     {changes{func(r *check.Run) { r.Tables.Parked = 1 }}, check.LeftParked},
		"left held":                       {changes{func(r *check.Run) { r.Tables.Held = 1 }}, check.LeftParked},
		"a crash":                         {changes{also(h.Event{Kind: h.Crashed})}, check.Crash},
		"an exactly-once relay repeats":   {changes{repeatInTopic}, check.Duplicate},
		"a repeat is dropped":             {changes{repeatInTopic, atLeastOnce, want(check.Repeats, 1)}, ""},
		"a repeat isn't dropped":          {changes{repeatInTopic, atLeastOnce, applied(first, second, second, third)}, check.Repeated},
		"a repeat has no id":              {changes{repeatInTopic, atLeastOnce, withoutIDs, applied(first, second, second, third)}, ""},
		"more effects than copies":        {changes{withoutIDs, applied(first, second, second, third)}, check.Repeated},
		"a row seen twice is one":         {changes{also(event(h.Parked, first)), want(check.Parked, 2)}, check.TooLittle},
		"no repeat to drop":               {changes{want(check.Repeats, 1)}, check.TooLittle},
		"nothing was taken out":           {changes{want(check.Unfenced, 1)}, check.TooLittle},
	} {
		run := check.Run{
			Events: slices.Values([]h.Event{
				done(first, third, other), event(h.Unknown, second, doubtful), event(h.RolledBack, undone), event(h.Failed, failed),
				event(h.Parked, first), event(h.Held, second, third), {Kind: h.DatabaseKilled},
			}),
			Orders: log(first, second, third, other), Minimum: check.Counts{},
			Tables: &check.Tables{
				Placed:  check.Ledger{7: {first, second, third}, 8: {other}},
				Applied: check.Ledger{7: {first, second, third}, 8: {other}},
			},
		}
		for _, change := range c.changes {
			change(&run)
		}
		expectOnly(t, name, check.Check(run), c.want)
	}
}
