package durable

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/internal/footprint"
	"github.com/waybill-go/waybill/internal/sqlstore"
	"github.com/waybill-go/waybill/internal/wait"
)

// A reader is a partition as the inbox reads it. It seals the messages that have a key, drops
// the others, and keeps track of what the inbox has finished.
type reader struct {
	*consumer.Stream
	runner *runner
	source int64
	keyOf  broker.KeyFunc
	recent *recent

	// For the inbox's goroutine only.
	unfinished  []entry
	keyless     int // messages since the last warning
	nextWarning time.Time

	mu    sync.Mutex
	marks []mark // those that it hasn't passed, oldest first
	// passed is the last mark that it has. After a Seek that has only the time, from the table.
	passed   mark
	marked   bool     // it has had a mark since the last Seek
	unmarked bool     // it has read messages since its last mark
	stored   progress // at the last Seek
}

// A mark is where a partition ended at a time. A reader that has finished up to there has
// handled all that was written before then, and whatever follows was written later.
type mark struct {
	taken, answered int64 // before and after the request
	bounds          broker.Bounds
	// round was the last before that time. A message that follows meets all waits up to that round.
	round int64
}

func (m mark) end() int64 { return m.bounds.End + m.bounds.Held }

// maxMarks is how many marks a reader keeps when it lags.
const maxMarks = 256

func newReader(r *runner, s *consumer.Stream) *reader {
	return &reader{
		Stream: s, runner: r, source: sourceOf(s.Partition()), keyOf: r.keys[s.Partition().Topic],
		recent: &recent{totals: &r.recent, maxBytes: int64(r.cfg.MaxBufferedBytes / 2)},
	}
}

// Seek is the inbox's first call. It comes again when another replica has moved the position, or the
// database has lost commits, and then nothing in memory holds any longer.
func (r *reader) Seek(ctx context.Context, to broker.Position) error {
	r.runner.remove(r)
	var stored progress
	for failures := 0; ; failures++ {
		err := r.runner.update(ctx, func(tx sqlstore.Tx) (err error) {
			stored, err = r.loadProgress(tx)
			return err
		})
		if err == nil {
			break
		}
		select {
		case <-r.Stopping():
			return err
		default:
			_ = r.runner.pauseAfter(ctx, "can't read the partition's progress", err, failures) // Stopping follows ctx
		}
	}
	if err := r.Stream.Seek(ctx, to); err != nil {
		return err
	}
	r.mu.Lock()
	r.unfinished, r.marks, r.passed, r.marked = nil, nil, mark{taken: stored.passed}, false
	r.stored = stored
	r.mu.Unlock()
	r.recent.reset(r.Position().Offset, r.runner.now())
	r.runner.add(r)
	wait.Signal(r.runner.wakeTracker)
	return nil
}

// loadProgress creates the partition's row if it is missing, and compares the clocks.
func (r *reader) loadProgress(tx sqlstore.Tx) (progress, error) {
	if err := tx.Exec(r.runner.rows.addProgress, r.source, r.Partition().Topic); err != nil {
		return progress{}, err
	}
	now, err := r.runner.store.Now(tx)
	if err != nil {
		return progress{}, err
	}
	r.runner.noteClock(now)
	all, err := r.runner.rows.readProgress(tx)
	return all[r.source], err
}

func (r *reader) Read(ctx context.Context, wait time.Duration) ([]broker.Message, error) {
	messages, err := r.Stream.Read(ctx, wait)
	if len(messages) == 0 {
		return nil, err
	}
	r.mu.Lock()
	after, marks := r.passed.taken, slices.Clone(r.marks)
	r.unmarked = true
	r.mu.Unlock()
	now, sealed, size := r.runner.now(), messages[:0], 0
	for i := range messages {
		m := &messages[i]
		for ; len(marks) > 0 && marks[0].end() <= m.Offset; marks = marks[1:] {
			after = marks[0].taken
		}
		before := now
		if len(marks) > 0 {
			before = min(now, marks[0].answered)
		}
		size += footprint.Of(m) // a message that is kept keeps its neighbours in memory
		e := r.newEvent(m, date(m, after, before))
		if i == 0 {
			r.recent.noteNext(e.latest)
		}
		if len(e.key) > 0 {
			r.unfinished, size = append(r.unfinished, newEntry(&e, size)), 0
			sealed = append(sealed, e.seal())
		} else {
			r.noteKeyless(m)
		}
	}
	clear(messages[len(sealed):])
	return sealed, err
}

func (r *reader) Resolve(ctx context.Context, m *broker.Message) error {
	return r.runner.Resolve(ctx, m)
}

// noteKeyless warns at most once a minute, since a malformed reply looks like any message without a key.
func (r *reader) noteKeyless(m *broker.Message) {
	r.keyless++
	if time.Now().After(r.nextWarning) {
		r.runner.cfg.Logger.Warn("ignoring messages that lack the key or are malformed", "table", r.runner.cfg.Table, "last", m.Place(), "count", r.keyless)
		r.keyless, r.nextWarning = 0, time.Now().Add(time.Minute)
	}
}

// newEvent gives a message whose key can't be read a key of its own, under which it is parked.
func (r *reader) newEvent(m *broker.Message, at dating) event {
	e := event{Message: *m, dating: at}
	var err error
	if e.key, err = r.keyOf(&e.Message); err != nil {
		e.key, e.origin = []byte(unreadableKey+m.Place()), unreadable
	} else if len(e.key) > maxKeyBytes {
		e.key = nil
	}
	e.lane = r.runner.lane(e.key)
	return e
}

func (r *reader) Finish(next int64) {
	done := 0
	for done < len(r.unfinished) && r.unfinished[done].offset < next {
		done++
	}
	r.recent.add(r.unfinished[:done])
	clear(r.unfinished[:done])
	r.unfinished = r.unfinished[done:]
	r.Stream.Finish(next) // after recent has them, since that is what a look-back waits for

	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.marks) > 0 && r.Finished(r.marks[0].bounds) {
		wait.Signal(r.runner.wakeTracker)
	}
}

func (r *reader) addMark(m mark) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.marks, r.marked, r.unmarked = append(r.marks[:min(len(r.marks), maxMarks-1)], m), true, false
}

// needsMark is given the age of the last one.
func (r *reader) needsMark(age time.Duration) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return !r.marked || r.unmarked && age >= busyMarkInterval
}

// lastPassed returns the latest mark that the reader has finished up to.
func (r *reader) lastPassed() mark {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i, m := range slices.Backward(r.marks) {
		if r.Finished(m.bounds) {
			r.passed, r.marks = m, slices.Delete(r.marks, 0, i+1)
			break
		}
	}
	return r.passed
}
