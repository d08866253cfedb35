package durable

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/sqlstore"
	"github.com/waybill-go/waybill/internal/wait"
)

const (
	// tick is how often a replica asks the database what is new or due.
	tick = 100 * time.Millisecond
	// markInterval is how often it takes a mark when nothing is, and busyMarkInterval while messages come.
	markInterval, busyMarkInterval = 10 * time.Second, time.Second
	// standbyDelay is how long something is overdue before the replicas that don't lead try it too.
	standbyDelay = 5 * time.Second
	// roundSize is the most waits in a round, and the most ended ones in a purge.
	roundSize = 5000
)

// A tracker takes marks when they are needed, and stores how far this replica's partitions have got.
//
// The replica that has the first partition also leads: it numbers the rounds, runs the timer, and
// purges. Two leaders at once only waste work, since the tables keep each of those steps single.
type tracker struct {
	*runner
	status, findNew, setRound, setPassed sqlstore.Statement
	addMarks                             *sqlstore.Inserter

	last      mark // without bounds
	bounds    map[broker.Partition]broker.Bounds
	published map[*reader]publication
	nextPurge time.Time
	idle      time.Duration // how long to wait before the next step
}

// A publication has the times of a reader's last marks in the tables of progress and of marks.
type publication struct{ passed, kept int64 }

func newTracker(r *runner) *tracker {
	s, t := r.store, r.tables
	has := func(table, column, condition string) string {
		return `(SELECT ` + column + ` FROM ` + table + ` WHERE ` + condition + ` ORDER BY ` + column + ` LIMIT 1) IS NOT NULL`
	}
	dueBetween := `(` + has(t.open, "deadline", `deadline >= ? AND deadline < ?`) + ` OR ` + has(t.answers, "reply_time", `reply_time >= ? AND reply_time < ?`) + `)`
	return &tracker{
		runner: r, published: map[*reader]publication{}, nextPurge: time.Now().Add(min(time.Minute, r.cfg.KeepEnded)),
		status:    s.Statement(`SELECT ` + s.Clock() + `, last_round, ` + has(t.open, "round", `round = 0`) + `, ` + dueBetween + `, ` + dueBetween + ` FROM ` + t.state),
		findNew:   s.Statement(`SELECT lane, kind FROM ` + t.open + ` WHERE round = 0 LIMIT ?` + s.SkipLocked()),
		setRound:  s.WhereIn(`UPDATE `+t.open+` SET round = (SELECT last_round FROM `+t.state+`)`, "lane", ` AND kind = ?`),
		setPassed: s.Statement(`UPDATE ` + t.progress + ` SET passed = ?, end_offset = ?, answered = ? WHERE source = ? AND passed < ?`),
		addMarks:  s.Inserter(sqlstore.Insert{Table: t.marks, Key: []string{"source", "end_offset"}, Others: []string{"taken"}, Replace: true}),
	}
}

// now is the latest that it can be, by this replica's clock or the database's.
func (r *runner) now() int64 { return time.Now().UnixMilli() + r.clockBehind.Load() }

// noteClock takes a time that the database has just returned.
func (r *runner) noteClock(now int64) { r.clockBehind.Store(max(now-time.Now().UnixMilli(), 0)) }

func (t *tracker) step(ctx context.Context) error {
	t.rest(ctx)
	began, readers := time.Now(), t.currentReaders()
	age := began.Sub(time.UnixMilli(t.last.taken)).Abs()
	stale := age >= markInterval || slices.ContainsFunc(readers, func(r *reader) bool { return r.needsMark(age) })
	// The leader may lack a kind or a topic. The others try for a second at a time, since two timers hinder each other.
	standsIn := began.Unix()%int64(standbyDelay.Seconds()) == 0
	t.idle = tick
	if len(readers) == 0 && len(t.bounds) > 0 && !stale && !standsIn {
		return nil
	}
	var (
		now                       = began.UnixMilli()
		clock, round              int64
		hasNew, newlyDue, someDue bool
	)
	dueBy := now
	if !t.leads(readers) {
		dueBy -= standbyDelay.Milliseconds()
	}
	err := t.read(ctx, func(tx sqlstore.Tx) error {
		err := tx.QueryRow(t.status, t.last.taken, now, t.last.taken, now, -never, dueBy, -never, dueBy).Scan(&clock, &round, &hasNew, &newlyDue, &someDue)
		if err == nil {
			t.noteClock(clock)
		}
		return err
	})
	if err != nil {
		return err
	}
	// While an old snapshot keeps deleted rows in the indexes, the query is slow.
	t.idle = min(max(tick, 4*time.Since(began)), 4*tick)
	if hasNew && t.leads(readers) {
		if round, err = t.numberRound(ctx); err != nil {
			return err
		}
	}
	if stale || newlyDue || round > t.last.round {
		if err := t.takeMark(ctx, round, readers); err != nil {
			return err
		}
	}
	if err := t.publish(ctx, readers); err != nil {
		return err
	}
	leads := t.leads(readers)
	if someDue && (leads || standsIn) {
		t.timer.wake(t.last, t.bounds, leads)
	}
	if !leads {
		return nil
	}
	return t.purge(ctx)
}

// rest waits until the next step is due. News ends that early, but not at once, so that several pieces share a step.
func (t *tracker) rest(ctx context.Context) {
	if wait.Sleep(ctx, t.idle/4) == nil {
		ctx, cancel := context.WithTimeout(ctx, t.idle-t.idle/4)
		defer cancel()
		_, _ = wait.For(ctx, t.wakeTracker)
	}
}

// leads is true on every replica while no topic exists.
func (t *tracker) leads(readers []*reader) bool {
	if len(t.bounds) == 0 {
		return t.last.taken != 0
	}
	first := slices.MinFunc(slices.Collect(maps.Keys(t.bounds)), broker.Partition.Compare)
	return slices.ContainsFunc(readers, func(r *reader) bool { return r.Partition() == first })
}

// numberRound gives new waits the next round's number, and returns that. Ids or times can't say
// which waits a look-back has seen, since transactions commit in any order.
func (t *tracker) numberRound(ctx context.Context) (round int64, err error) {
	err = t.update(ctx, func(tx sqlstore.Tx) (err error) {
		var (
			lane  int64
			kind  string
			count int
		)
		lanes := map[string][]int64{}
		err = tx.ForEachRow([]any{&lane, &kind}, func() { lanes[kind], count = append(lanes[kind], lane), count+1 }, t.findNew, roundSize)
		if err == nil {
			err = tx.QueryRow(t.store.Statement(`SELECT last_round FROM ` + t.tables.state)).Scan(&round)
		}
		if err != nil || count == 0 {
			return err
		}
		// The time keeps a number from being used again after the database has lost commits.
		round = max(round+1, t.now())
		if err := tx.Exec(t.store.Statement(`UPDATE `+t.tables.state+` SET last_round = ?`), round); err != nil {
			return err
		}
		for kind, lanes := range lanes {
			if err := tx.Exec(t.setRound, sqlstore.JSONList(lanes), kind); err != nil {
				return err
			}
		}
		if count == roundSize {
			t.idle = 0
		}
		return nil
	})
	return round, err
}

func (t *tracker) takeMark(ctx context.Context, round int64, readers []*reader) error {
	m := mark{taken: time.Now().UnixMilli(), round: round}
	bounds, err := ask(ctx, func(ctx context.Context) (map[broker.Partition]broker.Bounds, error) {
		return t.broker.Bounds(ctx, t.topics()...)
	})
	if err != nil {
		return err
	}
	m.answered = t.now()
	t.last, t.bounds = m, bounds
	for _, r := range readers {
		var exists bool
		if m.bounds, exists = bounds[r.Partition()]; exists {
			r.addMark(m)
		}
	}
	return nil
}

// publish stores the marks that readers have passed since the last time.
func (t *tracker) publish(ctx context.Context, readers []*reader) error {
	maps.DeleteFunc(t.published, func(r *reader, _ publication) bool { return !slices.Contains(readers, r) })
	news := map[*reader]mark{}
	var partitions []broker.Partition
	for _, r := range readers {
		if m := r.lastPassed(); m.taken != t.published[r].passed {
			news[r], partitions = m, append(partitions, r.Partition())
		}
	}
	if len(news) == 0 {
		return nil
	}
	defer wait.Signal(t.wakeLookBack)
	published := maps.Clone(t.published)
	err := t.update(ctx, func(tx sqlstore.Tx) error {
		offsets, err := t.host.Offsets(tx, partitions)
		if err != nil {
			return err
		}
		var marks []any
		for r, m := range news {
			if offsets[r.Partition()] < m.end() && m.bounds.First < m.end() {
				continue // the database has lost commits, and the inbox has yet to notice
			}
			if err := tx.Exec(t.setPassed, m.taken, m.end(), m.answered, r.source, m.taken); err != nil {
				return err
			}
			kept := published[r].kept
			if m.answered != 0 && m.taken-kept >= markInterval.Milliseconds() { // the mark from a Seek has no bounds
				marks, kept = append(marks, r.source, m.end(), m.taken), m.taken
			}
			published[r] = publication{m.taken, kept}
		}
		return t.addMarks.Insert(tx, marks)
	})
	if err == nil {
		t.published = published
	}
	return err
}

// watermarks returns the lowest of all partitions that there were at a mark, and no more than the mark's own.
func watermarks(at mark, bounds map[broker.Partition]broker.Bounds, all map[int64]progress) progress {
	lowest := progress{passed: at.taken, checked: at.round}
	for partition := range bounds {
		p := all[sourceOf(partition)]
		lowest.passed, lowest.checked = min(lowest.passed, p.passed), min(lowest.checked, p.checked)
	}
	return lowest
}
