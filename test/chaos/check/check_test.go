package check_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/test/chaos/check"
	h "github.com/waybill-go/waybill/test/chaos/history"
)

// a and b share a key, and a is sent first. rush has another.
var (
	rush = h.FirstID(1)
	a    = rush + 1
	b    = a + 61
)

func at(id h.ID, offset int64) h.Entry { return h.Entry{ID: id, Offset: offset} }

// log is one partition without holes.
func log(ids ...h.ID) check.Log {
	l := check.Log{}
	for offset, id := range ids {
		l[0] = append(l[0], at(id, int64(offset)))
	}
	return l
}

func event(kind h.Kind, ids ...h.ID) h.Event {
	e := h.Event{Kind: kind}
	for _, id := range ids {
		e.Messages = append(e.Messages, at(id, broker.UnknownOffset))
	}
	return e
}

func send(ids ...h.ID) h.Event { return event(h.Send, ids...) }
func done(ids ...h.ID) h.Event { return event(h.Done, ids...) }

func transaction(ids ...h.ID) h.Event {
	e := send(ids...)
	e.Atomic = true
	return e
}

func finish(group string, entries ...h.Entry) h.Event {
	return h.Event{Kind: h.Finished, Group: group, Messages: entries}
}

func commit(group string, next int64) h.Event {
	return h.Event{Kind: h.Committed, Group: group, Offsets: map[int32]int64{0: next}}
}

func read(client string, entries ...h.Entry) h.Event {
	return h.Event{Kind: h.Read, Client: client, Messages: entries}
}

func wait(kind h.Kind, id h.ID, match ...h.Entry) h.Event {
	return h.Event{Kind: kind, Wait: id, Messages: match}
}

type events = []h.Event

var cases = map[string]struct {
	events         events
	orders, copies check.Log
	want           check.Anomaly
}{
	"acknowledged and missing": {events: events{send(a, b), done(a, b)}, orders: log(a), want: check.Lost},
	"unknown and missing":      {events: events{send(a, b), event(h.Unknown, a)}},
	"unknown and stored":       {events: events{send(a, b), event(h.Unknown, a)}, orders: log(a, b)},
	"failed and missing":       {events: events{send(a), event(h.Failed, a)}},
	"failed and stored":        {events: events{send(a), event(h.Failed, a)}, orders: log(a), want: check.FailedRead},
	"rolled back and stored":   {events: events{transaction(a), event(h.RolledBack, a)}, orders: log(a), want: check.FailedRead},
	"read before its rollback": {events: events{transaction(a), read("x", at(a, 0)), event(h.RolledBack, a)}, want: check.FailedRead},
	"failed and handled":       {events: events{send(a), event(h.Failed, a), finish(h.Workers, at(a, 0))}, want: check.FailedRead},
	"stored past a failure":    {events: events{send(a, b), event(h.Queued, a), event(h.Queued, b), event(h.Failed, a)}, orders: log(b), want: check.Hole},
	"stored past a known failure": {
		events: events{send(a, b), event(h.Queued, a), event(h.Failed, a), {Kind: h.Queued, Messages: []h.Entry{{ID: b}}, Window: 1}}, orders: log(b),
	},
	"stored past another key's failure": {events: events{send(rush, a), event(h.Queued, rush, a), event(h.Failed, rush)}, orders: log(a)},
	"never sent":                        {orders: log(a), want: check.Phantom},
	"garbled in the log":                {orders: log(h.Garbled), want: check.Phantom},
	"garbled when read":                 {events: events{read("x", at(h.Garbled, 0))}, want: check.Phantom},
	"stored twice":                      {events: events{send(a, b)}, orders: log(a, b, a), want: check.Duplicate},
	"reported twice":                    {events: events{send(a), done(a), done(a)}, orders: log(a), want: check.Duplicate},
	"a key out of order":                {events: events{send(a, b)}, orders: log(b, a), want: check.Reordered},
	"two keys out of order":             {events: events{send(rush, a)}, orders: log(a, rush)},
	"two writers of a key":              {events: events{send(a, a+61e9)}, orders: log(a+61e9, a)},
	"a key in two partitions":           {events: events{send(a, b)}, orders: check.Log{0: {at(a, 0)}, 1: {{ID: b, Partition: 1}}}, want: check.Reordered},
	"a false receipt":                   {events: events{send(a), {Kind: h.Done, Messages: []h.Entry{at(a, 1)}}}, orders: log(a), want: check.Misplaced},
	"read at another offset":            {events: events{send(a), read("x", at(a, 4))}, orders: log(a), want: check.Misplaced},
	"half a transaction":                {events: events{transaction(a, b)}, orders: log(b), want: check.Partial},
	"read and gone":                     {events: events{send(a), read("x", at(a, 0))}, want: check.Lost},
	"handled and gone":                  {events: events{send(a), event(h.Unknown, a), finish(h.Workers, at(a, 0))}, want: check.Lost},
	"acknowledged, read and gone":       {events: events{send(a), done(a), read("x", at(a, 0))}, want: check.Lost},

	"handled twice":            {events: events{send(a, b), finish(h.Workers, at(a, 0), at(b, 1), at(a, 0)), commit(h.Workers, 2)}, orders: log(a, b)},
	"handled out of order":     {events: events{send(a, b), finish(h.Workers, at(b, 1), at(a, 0))}, orders: log(a, b), want: check.Reordered},
	"a commit up to open work": {events: events{send(rush, a), finish(h.Workers, at(rush, 0)), commit(h.Workers, 1)}, orders: log(rush, a)},
	"a commit past open work":  {events: events{send(rush, a), finish(h.Workers, at(a, 1)), commit(h.Workers, 2)}, orders: log(rush, a), want: check.Lost},
	"a commit before the work": {events: events{send(a), commit(h.Workers, 1), finish(h.Workers, at(a, 0))}, orders: log(a), want: check.EarlyCommit},
	"another group's work":     {events: events{send(rush), finish(h.Awaiters, at(rush, 0)), commit(h.Workers, 1)}, orders: log(rush), want: check.Lost},
	"an offset reused":         {events: events{commit(h.Workers, 1), send(a), done(a), finish(h.Workers, at(a, 0))}, orders: log(a), want: check.EarlyCommit},
	"a reader skips":           {events: events{send(rush, a, b), read("x", at(rush, 0)), read("x", at(b, 2))}, orders: log(rush, a, b), want: check.Lost},
	"a reader starts late":     {events: events{send(rush, a, b), read("x", at(rush, 0)), read("y", at(b, 2))}, orders: log(rush, a, b)},

	"copied once":         {events: events{send(a, b), commit(h.Copiers, 2)}, orders: log(a, b), copies: log(a, b)},
	"copied twice":        {events: events{send(a)}, orders: log(a), copies: log(a, a), want: check.Duplicate},
	"not copied":          {events: events{send(a, b), commit(h.Copiers, 2)}, orders: log(a, b), copies: log(a), want: check.Lost},
	"copied out of order": {events: events{send(a, b)}, orders: log(a, b), copies: log(b, a), want: check.Reordered},
	"a copy of nothing":   {events: events{transaction(a), event(h.RolledBack, a)}, copies: log(a), want: check.Phantom},

	"a group's match":          {events: events{send(rush, a), finish(h.Awaiters, at(rush, 0)), commit(h.Awaiters, 2)}, orders: log(rush, a)},
	"a group's missed match":   {events: events{send(rush, a), commit(h.Awaiters, 2)}, orders: log(rush, a), want: check.Lost},
	"a group's wrong match":    {events: events{send(a), finish(h.Awaiters, at(a, 0))}, orders: log(a), want: check.WrongMatch},
	"a hub's match":            {events: events{wait(h.Await, a), send(a), wait(h.Matched, a, at(a, 0))}, orders: log(a)},
	"a hub's missed match":     {events: events{wait(h.Await, a), send(a), wait(h.Resumed, a)}, orders: log(a), want: check.Lost},
	"a hub's wrong match":      {events: events{wait(h.Await, b), send(a), wait(h.Matched, b, at(a, 0))}, orders: log(a), want: check.WrongMatch},
	"a wait with no message":   {events: events{wait(h.Await, a), send(a), event(h.Unknown, a)}},
	"a client that has failed": {events: events{{Kind: h.Crashed}}, want: check.Crash},
}

func TestEachHistoryHasItsAnomalyAndNoOther(t *testing.T) {
	for name, tc := range cases {
		report := check.Check(check.Run{Events: slices.Values(tc.events), Orders: tc.orders, Copies: tc.copies})
		findsOnly(t, name, report, tc.want)
	}
}

func findsOnly(t *testing.T, name string, report check.Report, anomaly check.Anomaly) {
	t.Helper()
	var want []check.Anomaly
	if anomaly != "" {
		want = append(want, anomaly)
	}
	if !slices.Equal(slices.Sorted(maps.Keys(report.Found)), want) {
		t.Errorf("%s: want %q, got %s", name, want, report)
	}
}

func TestARunMustDoEnough(t *testing.T) {
	run := check.Run{
		Events: slices.Values(events{
			wait(h.Await, a), {Kind: h.Fault}, transaction(rush, a), done(rush, a), send(b, b+1), event(h.Failed, b),
			wait(h.Resumed, a), wait(h.Await, a), wait(h.Matched, a, at(a, 1)),
			finish(h.Workers, at(rush, 0), at(a, 1), at(a, 1)),
		}),
		Orders: log(rush, a),
		Minimum: check.Counts{
			check.Faults: 1, check.Acknowledged: 2, check.Transactions: 1, check.Refused: 1, check.InDoubt: 1,
			check.HubMatches: 1, check.LateMatches: 1, check.Worked: 2, check.Redelivered: 1,
		},
	}
	if report := check.Check(run); len(report.Found) > 0 || !maps.Equal(report.Counts, run.Minimum) {
		t.Fatalf("want %s, got %s", run.Minimum, report)
	}
	for count := range run.Minimum {
		run.Minimum[count]++
		if report := check.Check(run); report.Found[check.TooLittle] == nil {
			t.Errorf("one short of %s: got %s", count, report)
		}
		run.Minimum[count]--
	}
}
