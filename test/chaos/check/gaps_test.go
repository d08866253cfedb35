package check_test

import (
	"slices"
	"testing"

	"github.com/waybill-go/waybill/test/chaos/check"
	h "github.com/waybill-go/waybill/test/chaos/history"
)

// A partition holds old0 to old2. A cut puts new1 and new2 in the place of the last two.
// All are rush orders of different keys.
var (
	old0, old1, old2 = at(rush, 0), at(rush+200, 1), at(rush+400, 2)
	new1, new2       = at(rush+600, 1), at(rush+800, 2)

	fault, opened = h.Event{Kind: h.Fault}, h.Event{Kind: h.Opened}
	sendOld       = send(old0.ID, old1.ID, old2.ID)
	sendNew       = send(new1.ID, new2.ID)
	deleteTwo     = h.Event{Kind: h.Deleted, Offsets: map[int32]int64{0: 2}}
	cutTwo        = h.Event{Kind: h.Truncated, Offsets: map[int32]int64{0: 1}, Ends: map[int32]int64{0: 3}, Messages: []h.Entry{old1, old2}}
	reassigned    = h.Event{Kind: h.Assigned, Offsets: map[int32]int64{0: 0}}
)

func knows(end int64) h.Event {
	return h.Event{Kind: h.Fetched, Messages: []h.Entry{old0}, Ends: map[int32]int64{0: end}}
}

func gap(kind h.Kind, group string, from, to int64) h.Event {
	return h.Event{Kind: kind, Group: group, Gap: h.Range{From: from, To: to}}
}

// judge takes the log from what the events send.
func judge(run check.Run, all events) check.Report {
	run.Events, run.Orders = slices.Values(all), check.Log{}
	for _, e := range all {
		for _, entry := range []h.Entry{old0, old1, old2, new1, new2} {
			if e.Kind == h.Send && slices.ContainsFunc(e.Messages, func(sent h.Entry) bool { return sent.ID == entry.ID }) {
				run.Orders[0] = append(run.Orders[0], entry)
			}
		}
	}
	return check.Check(run)
}

func TestEveryKindOfReaderMustAccountForWhatItSkips(t *testing.T) {
	for _, group := range []string{h.Workers, h.Pollers, h.Awaiters, ""} {
		gets := func(e h.Entry) events {
			if group == "" {
				return events{read("", e)}
			}
			return events{finish(group, e), commit(group, e.Offset+1)}
		}
		accepts := func(from, to int64) events { return events{gap(h.Accepted, group, from, to)} }
		stops := func(from, to int64) events { return events{gap(h.Stopped, group, from, to)} }
		deletion, cut := events{fault, deleteTwo}, events{fault, cutTwo, sendNew}
		for name, tc := range map[string]struct {
			then []events
			want check.Anomaly
		}{
			"skips what is deleted":             {[]events{deletion, gets(old2)}, check.Lost},
			"accepts that":                      {[]events{deletion, accepts(1, 2), gets(old2)}, ""},
			"accepts before the record":         {[]events{{fault}, accepts(1, 2), gets(old2), {deleteTwo}}, ""},
			"stops, and then skips":             {[]events{deletion, stops(1, 2), gets(old2)}, check.Lost},
			"another group accepts":             {[]events{deletion, {gap(h.Accepted, h.Copiers, 1, 2)}, gets(old2)}, check.Lost},
			"reports with nothing gone":         {[]events{stops(1, 2)}, check.FalseGap},
			"reports before the fault":          {[]events{stops(1, 2), deletion}, check.FalseGap},
			"reports more than is gone":         {[]events{deletion, stops(1, 3)}, check.FalseGap},
			"reports what it had read":          {[]events{deletion, stops(0, 2)}, check.FalseGap},
			"reports an empty range":            {[]events{deletion, stops(1, 1)}, check.FalseGap},
			"reads the new tail":                {[]events{gets(old1), gets(old2), cut, gets(new1), gets(new2)}, ""},
			"keeps its offset in the new tail":  {[]events{gets(old1), cut, gets(new2)}, check.Lost},
			"skipped before the cut":            {[]events{gets(old2), cut, gets(new1)}, check.Lost},
			"never knew of the tail":            {[]events{{knows(1)}, cut, gets(new1)}, ""},
			"knew of the tail":                  {[]events{{knows(3)}, cut, gets(new1)}, check.Lost},
			"knew of it, and had read it":       {[]events{{knows(2)}, gets(old1), cut, gets(new1)}, ""},
			"knew of it, and reads it late":     {[]events{{knows(2)}, cut, gets(old1)[:1], gets(new1)}, ""},
			"knew of it, and accepts":           {[]events{{knows(3)}, cut, accepts(1, 3), gets(new1)}, ""},
			"knew of it, and accepts too few":   {[]events{{knows(3)}, cut, accepts(1, 2), gets(new1)}, check.Lost},
			"knew of it, and stops":             {[]events{{knows(3)}, cut, stops(1, 3), {opened}, gets(new1)}, ""},
			"knew of it, and subscribed again":  {[]events{{knows(3)}, cut, {reassigned}, gets(new1)}, ""},
			"an old gap for a new message":      {[]events{cut, accepts(1, 3), gets(new2)}, check.Lost},
			"reports a log that it never saw":   {[]events{cut, {opened}, stops(1, 3)}, check.FalseGap},
			"reports a log that it has left":    {[]events{cut, gets(new1), stops(2, 3)}, check.FalseGap},
			"reports the front of an older log": {[]events{deletion, cut, {opened}, stops(1, 2)}, check.FalseGap},
		} {
			all := slices.Concat(events{opened, sendOld}, gets(old0), slices.Concat(tc.then...))
			findsOnly(t, group+" "+name, judge(check.Run{}, all), tc.want)
		}
	}
}

func TestAWaitEndsWithItsMessageOrAGap(t *testing.T) {
	ended := gap(h.Stopped, "", 1, 2)
	ended.Wait = old1.ID
	later := events{wait(h.Await, new1.ID), sendNew, wait(h.Matched, new1.ID, new1)}
	for name, tc := range map[string]struct {
		then events
		want check.Anomaly
	}{
		"deleted in silence":       {events{fault, deleteTwo}, check.Lost},
		"deleted and reported":     {events{fault, deleteTwo, ended}, ""},
		"reported and not deleted": {events{ended}, check.FalseGap},
		"cut unknown":              {append(events{fault, cutTwo}, later...), ""},
		"cut and known":            {append(events{knows(3), fault, cutTwo}, later...), check.Lost},
		"cut, known and reported":  {append(events{knows(3), fault, cutTwo}, append(later, ended)...), ""},
		"missed in the new log":    {append(events{fault, cutTwo}, later[:2]...), check.Lost},
	} {
		findsOnly(t, name, judge(check.Run{}, append(events{opened, wait(h.Await, old1.ID), sendOld}, tc.then...)), tc.want)
	}
}

func TestACommitOfTheOldLogDoesNotCountInTheNew(t *testing.T) {
	before := events{sendOld, finish(h.Workers, old0, old1, old2), commit(h.Workers, 3), fault, cutTwo, sendNew}
	findsOnly(t, "moved back", judge(check.Run{}, append(before, commit(h.Workers, 1))), "")
	findsOnly(t, "kept", judge(check.Run{}, append(before, commit(h.Workers, 3))), check.Lost)
	findsOnly(t, "kept for a while", judge(check.Run{}, append(before, commit(h.Workers, 3), finish(h.Workers, new1, new2))), check.EarlyCommit)
}

func TestKeysAndAddedPartitions(t *testing.T) {
	first, second := h.Entry{ID: b, Partition: 1}, h.Entry{ID: b + 61, Partition: 1, Offset: 1}
	run := func(all ...h.Event) check.Report {
		return check.Check(check.Run{
			Events: slices.Values(append(events{opened, send(a, first.ID, second.ID)}, all...)), Repartitioned: true,
			Orders: check.Log{0: {at(a, 0)}, 1: {first, second}},
		})
	}
	findsOnly(t, "a key has moved", run(finish(h.Workers, first, second, at(a, 0))), "")
	findsOnly(t, "out of order in a partition", run(finish(h.Workers, second, first)), check.Reordered)
	findsOnly(t, "not read from its beginning", run(read("", second)), check.Lost)
}

func TestEachFaultOnTheLogMustHaveAnEffect(t *testing.T) {
	as := func(kind h.Kind, e h.Event) h.Event {
		e.Kind = kind
		return e
	}
	added := h.Event{Kind: h.Added, Offsets: map[int32]int64{0: 0}}
	for count, tc := range map[check.Count]struct{ with, without events }{
		check.Deletions:    {events{deleteTwo}, events{{Kind: h.Deleted}}},
		check.Truncations:  {events{cutTwo}, events{{Kind: h.Truncated}}},
		check.Remakes:      {events{as(h.Remade, cutTwo)}, events{cutTwo}},
		check.Purges:       {events{as(h.Purged, cutTwo)}, events{cutTwo}},
		check.InAdded:      {events{added, finish(h.Workers, old0)}, events{finish(h.Workers, old0), added}},
		check.GapErrors:    {events{deleteTwo, gap(h.Stopped, "", 0, 2)}, events{deleteTwo}},
		check.GapsAccepted: {events{deleteTwo, gap(h.Accepted, "", 0, 2)}, events{deleteTwo, gap(h.Stopped, "", 0, 2)}},
	} {
		run := check.Run{Minimum: check.Counts{count: 1}}
		findsOnly(t, "with "+string(count), judge(run, append(events{sendOld}, tc.with...)), "")
		findsOnly(t, "without "+string(count), judge(run, append(events{sendOld}, tc.without...)), check.TooLittle)
	}
}
