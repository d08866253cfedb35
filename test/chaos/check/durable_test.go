package check_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/waybill-go/waybill/test/chaos/check"
	h "github.com/waybill-go/waybill/test/chaos/history"
)

// Order 7 has a wait and maybe a next one. x and y answer the first, and z the next.
var (
	firstWait, nextWait = h.WaitID(7, 1), h.WaitID(7, 2)
	x, y, z             = h.ID(11).Of(7), h.ID(21).Of(7), h.ID(32).Of(7)
	stray, foreign      = h.ID(40).Of(7), h.ID(51).Of(8)
)

// A story is a run of durable waits, told in facts.
type (
	story struct {
		check.Run
		events []h.Event
	}
	fact  func(*story)
	facts []fact
)

func (all facts) check() check.Report {
	s := &story{Run: check.Run{Orders: check.Log{}, Copies: check.Log{}, Waits: &check.Waits{Timestamps: map[h.ID]int64{}}, Minimum: check.Counts{}}}
	for _, f := range all {
		f(s)
	}
	s.Events = slices.Values(s.events)
	return check.Check(s.Run)
}

func noted(n h.Note) fact     { return func(s *story) { s.Waits.Notes = append(s.Waits.Notes, n) } }
func recorded(e h.Event) fact { return func(s *story) { s.events = append(s.events, e) } }

func outcome(kind h.Kind) fact {
	return recorded(h.Event{Kind: kind, Atomic: true, Messages: []h.Entry{{ID: firstWait}}})
}

// stored adds a reply to the first topic, with its timestamp and the time of its acknowledgement, or 0.
func stored(id h.ID, timestamp, acknowledged int64) fact {
	return func(s *story) {
		s.Orders[0], s.Waits.Timestamps[id] = append(s.Orders[0], at(id, int64(len(s.Orders[0])))), timestamp
		if acknowledged > 0 {
			recorded(h.Event{Kind: h.Done, At: acknowledged, Messages: []h.Entry{{ID: id}}})(s)
		}
	}
}

func inSecond(store fact) fact {
	return func(s *story) {
		s.Orders, s.Copies = s.Copies, s.Orders
		store(s)
		s.Orders, s.Copies = s.Copies, s.Orders
	}
}

func moved(deadline, committed int64) fact {
	return func(s *story) {
		noted(h.Note{Wait: firstWait, Change: h.Moved, Deadline: deadline})(s)
		recorded(h.Event{Kind: h.DeadlineSet, Wait: firstWait, At: committed})(s)
	}
}

func replied(wait, reply h.ID, deadline int64) fact {
	return noted(h.Note{Wait: wait, Change: h.Replied, Reply: reply, Deadline: deadline, At: 5000})
}

func timedOut(wait h.ID, deadline int64) fact {
	return noted(h.Note{Wait: wait, Change: h.TimedOut, Deadline: deadline, At: 5000})
}

func late(reply h.ID, ended h.Change) fact {
	return noted(h.Note{Wait: firstWait, Change: h.Late, Reply: reply, Ended: ended})
}

var (
	started      = noted(h.Note{Wait: firstWait, Change: h.Started, Deadline: 1000})
	startedOnTwo = noted(h.Note{Wait: firstWait, Change: h.Started, Deadline: 1000, TwoTopics: true})
	chained      = noted(h.Note{Wait: nextWait, Change: h.Started, Deadline: 2000, At: 5000})
	cancelled    = noted(h.Note{Wait: firstWait, Change: h.Cancelled, At: 5000})
	expired      = timedOut(firstWait, 1000)
	xWon, yWon   = replied(firstWait, x, 1000), replied(firstWait, y, 1000)
	xInTime      = stored(x, 500, 510)
	yInTime      = stored(y, 600, 610)
)

func TestDurableAnomalies(t *testing.T) {
	for name, c := range map[string]struct {
		facts facts
		want  check.Anomaly
	}{
		"never ends":                      {facts{started, xInTime}, check.NeverEnded},
		"one in doubt never ends":         {facts{started, outcome(h.Unknown)}, check.NeverEnded},
		"one in doubt wasn't committed":   {facts{outcome(h.Unknown), xInTime}, ""},
		"the database has lost a commit":  {facts{outcome(h.Done)}, check.Lost},
		"replied twice":                   {facts{started, xInTime, xWon, xWon}, check.EndedTwice},
		"replied and timed out":           {facts{started, xInTime, xWon, expired}, check.EndedTwice},
		"cancelled and timed out":         {facts{started, cancelled, expired}, check.EndedTwice},
		"a rolled-back one ends":          {facts{outcome(h.RolledBack), xInTime, xWon}, check.PhantomWait},
		"a rolled-back one is committed":  {facts{outcome(h.RolledBack), started, expired}, check.PhantomWait},
		"a rolled-back one has late news": {facts{outcome(h.RolledBack), xInTime, late(x, h.Cancelled)}, check.PhantomWait},

		"a reply is missed":                   {facts{started, stored(x, 990, 999), expired}, check.MissedReply},
		"a reply is called late":              {facts{started, xInTime, expired, late(x, h.TimedOut)}, check.MissedReply},
		"one on the second topic is missed":   {facts{startedOnTwo, inSecond(xInTime), expired}, check.MissedReply},
		"one stored too late may lose":        {facts{started, stored(x, 990, 1000), expired}, ""},
		"or win":                              {facts{started, stored(x, 1000, 1200), xWon}, ""},
		"one in doubt may lose":               {facts{started, stored(x, 500, 0), expired}, ""},
		"a cancellation may overtake":         {facts{started, xInTime, cancelled}, ""},
		"times out early":                     {facts{started, noted(h.Note{Wait: firstWait, Change: h.TimedOut, Deadline: 1000, At: 999})}, check.EarlyEnd},
		"takes a late reply":                  {facts{started, stored(x, 1001, 1002), xWon}, check.LateTaken},
		"takes another order's":               {facts{started, stored(foreign, 500, 510), replied(firstWait, foreign, 1000)}, check.WrongMatch},
		"takes another step's":                {facts{started, stored(z, 500, 510), replied(firstWait, z, 1000)}, check.WrongMatch},
		"takes one of another topic":          {facts{started, inSecond(xInTime), xWon}, check.WrongMatch},
		"takes one that no log has":           {facts{started, xWon}, check.WrongMatch},
		"the second of a partition wins":      {facts{started, stored(x, 700, 0), yInTime, yWon}, check.NotFirst},
		"the second wins after a late one":    {facts{started, stored(x, 1001, 1002), stored(y, 999, 1003), yWon}, ""},
		"the second of two topics wins":       {facts{startedOnTwo, yInTime, inSecond(xInTime), yWon}, check.NotFirst},
		"the order of two topics is in doubt": {facts{startedOnTwo, yInTime, inSecond(stored(x, 500, 600)), yWon}, ""},

		"the old deadline fires":             {facts{started, moved(6000, 500), expired}, check.EarlyEnd + check.WrongNews},
		"a reply in the extension is missed": {facts{started, moved(1500, 500), stored(x, 1200, 1210), timedOut(firstWait, 1500)}, check.MissedReply},
		"one after a shortening is taken":    {facts{started, moved(800, 500), stored(x, 900, 910), replied(firstWait, x, 800)}, check.LateTaken},
		"one before a shortening may be":     {facts{started, moved(800, 950), stored(x, 900, 910), replied(firstWait, x, 800)}, ""},

		"a chain misses what follows its reply":    {facts{started, xInTime, stored(z, 500, 510), xWon, chained, timedOut(nextWait, 2000)}, check.MissedReply},
		"a chain may miss what precedes its reply": {facts{started, stored(z, 400, 410), xInTime, xWon, chained, timedOut(nextWait, 2000)}, ""},
		"a chain misses what follows its deadline": {facts{started, stored(z, 1001, 1010), expired, chained, timedOut(nextWait, 2000)}, check.MissedReply},
		"a chain may miss what precedes that":      {facts{started, stored(z, 999, 1010), expired, chained, timedOut(nextWait, 2000)}, ""},
		"one reply ends both of a chain":           {facts{started, xInTime, xWon, chained, replied(nextWait, x, 2000)}, check.WrongMatch},

		"late twice":                        {facts{started, xInTime, yInTime, xWon, late(y, h.Replied), late(y, h.Replied)}, check.Repeated},
		"wins and is late":                  {facts{started, xInTime, xWon, late(x, h.Replied)}, check.Repeated},
		"a stray one is late":               {facts{started, stored(stray, 1500, 1510), expired, late(stray, h.TimedOut)}, check.WrongMatch},
		"late with the wrong outcome":       {facts{started, xInTime, cancelled, late(x, h.TimedOut)}, check.WrongNews},
		"a late one is dropped":             {facts{started, expired, stored(x, 5001, 5010)}, check.Lost},
		"the next wait has taken its place": {facts{started, expired, chained, timedOut(nextWait, 2000), stored(x, 5001, 5010)}, ""},

		"a reply is lost":         {facts{recorded(done(x))}, check.Lost},
		"a reply is stored twice": {facts{xInTime, xInTime}, check.Duplicate},
		"left parked":             {facts{func(s *story) { s.Waits.Parked = 1 }}, check.LeftParked},
		"a crash":                 {facts{recorded(h.Event{Kind: h.Crashed})}, check.Crash},
		"a case is missing":       {facts{started, expired, func(s *story) { s.Minimum[check.JustTooLate] = 1 }}, check.TooLittle},
	} {
		report, found := c.facts.check(), check.Anomaly("")
		for _, anomaly := range slices.Backward(slices.Sorted(maps.Keys(report.Found))) {
			found += anomaly
		}
		if found != c.want {
			t.Errorf("%s: want only %q, got %s", name, c.want, report)
		}
	}
}

func TestDurableCases(t *testing.T) {
	committing := func(at int64) fact {
		return recorded(h.Event{Kind: h.Committing, At: at, Messages: []h.Entry{{ID: firstWait}}})
	}
	down, up := recorded(h.Event{Kind: h.AllDown, At: 100}), recorded(h.Event{Kind: h.Restarting, At: 3000})
	startedLongAgo := noted(h.Note{Wait: firstWait, Change: h.Started, At: -2000, Deadline: 1000})
	answered, tooLate := facts{started, committing(100), xInTime, xWon}, facts{started, stored(x, 1500, 1510), expired}
	twice, silent := facts{started, xInTime, yInTime, xWon}, facts{started, expired}

	// Each case has a story that counts as it, and a near one that doesn't.
	stories := map[check.Count][2]facts{
		check.WaitsReplied:      {answered, tooLate},
		check.WaitsTimedOut:     {tooLate, answered},
		check.WaitsCancelled:    {{started, cancelled}, silent},
		check.AnsweredRollbacks: {{outcome(h.RolledBack), xInTime}, {outcome(h.RolledBack)}},
		check.BeforeCommit:      {{started, xInTime, committing(600), xWon}, answered},
		check.OverdueAtCommit:   {{started, xInTime, committing(1001), xWon}, answered},
		check.JustInTime:        {{started, stored(x, 950, 999), xWon}, {started, stored(x, 950, 1001), xWon}},
		check.JustTooLate:       {{started, stored(x, 1001, 1010), expired}, tooLate},
		check.Unanswered:        {silent, tooLate},
		check.Strangers:         {{started, stored(stray, 500, 510), expired}, silent},
		check.FirstInPartition:  {twice, answered},
		check.FirstOfTopics:     {{startedOnTwo, xInTime, inSecond(yInTime), xWon}, twice},
		check.SecondTopic:       {{startedOnTwo, inSecond(xInTime), xWon}, answered},
		check.Extended:          {{started, moved(1500, 100), stored(x, 1200, 1210), replied(firstWait, x, 1500)}, answered},
		check.Shortened:         {{started, moved(400, 100), xInTime, timedOut(firstWait, 400)}, tooLate},
		check.ChainedByReply:    {{started, xInTime, xWon, chained, timedOut(nextWait, 2000)}, answered},
		check.ChainedByTimeout:  {{started, expired, chained, timedOut(nextWait, 2000)}, silent},
		check.ChainedBehind:     {{started, expired, chained, stored(z, 1500, 1510), replied(nextWait, z, 2000)}, answered},
		check.LateAfterReply:    {{started, xInTime, yInTime, xWon, late(y, h.Replied)}, twice},
		check.LateAfterTimeout:  {{started, stored(x, 1500, 1510), expired, late(x, h.TimedOut)}, tooLate},
		check.LateAfterCancel:   {{started, xInTime, cancelled, late(x, h.Cancelled)}, {started, cancelled}},
		check.Parked:            {{recorded(event(h.Parked, x))}, answered},
		check.Held:              {{recorded(event(h.Held, x))}, answered},
		check.ParkedDeadlines:   {{recorded(h.Event{Kind: h.ParkedDeadline, Wait: firstWait})}, silent},
		check.Outages:           {{down, up}, silent},
		check.InTimeInOutage:    {{startedLongAgo, down, xInTime, up, xWon}, {started, down, xInTime, up, xWon}},
		check.TooLateInOutage:   {{started, down, stored(x, 1500, 1510), up, expired}, {started, down, up, stored(x, 3500, 3510), expired}},
	}
	for _, count := range check.WaitCases {
		for i, want := range []int{1, 0} {
			if report := stories[count][i].check(); report.Counts[count] != want || len(report.Found) > 0 {
				t.Errorf("want %q %d times and no anomaly, got %s", count, want, report)
			}
		}
	}
}
