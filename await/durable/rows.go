package durable

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/waybill-go/waybill/internal/sqlstore"
)

// rows has the statements on waits and answers that several parts use.
type rows struct {
	start, setDeadline, noteCancelled, deleteOne sqlstore.Statement
	addProgress                                  sqlstore.Statement
	lockOpen, deleteOpen, deleteAnswers          sqlstore.Statement
	findOpen, findEnded, findProgress            sqlstore.Statement
	// A message from the log replaces its stored copy, as an operator may have changed it. One
	// from a look-back doesn't.
	addEnded, storeAnswers, offerAnswers *sqlstore.Inserter
}

func newRows(s *sqlstore.Store, t tables) rows {
	open := sqlstore.Insert{Table: t.open, Key: []string{"lane", "kind"}, Others: strings.Fields("token started since deadline wait_key args chained inserted revision round parked")}
	ended := sqlstore.Insert{
		Table: t.ended, Key: []string{"lane", "kind", "slot"}, Replace: true,
		Others: strings.Fields("token started since deadline args outcome ended source reply_id reply_offset reply_time"),
	}
	answers := sqlstore.Insert{Table: t.answers, Key: []string{"id"}, Others: strings.Fields("lane reply_time source reply_offset parked topic message")}
	offerAnswers := s.Inserter(answers)
	answers.Replace = true
	progress := sqlstore.Insert{Table: t.progress, Key: []string{"source"}, Others: strings.Fields("topic passed checked end_offset answered")}
	const one = ` WHERE lane = ? AND kind = ?`
	// With EXISTS, the planner could read the whole table.
	hasAnswers := `(SELECT 1 FROM ` + t.answers + ` AS a WHERE a.lane = w.lane LIMIT 1) IS NOT NULL`
	return rows{
		start:       s.InsertSelect(open, `VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, `+s.Clock()+`, 0, 0, FALSE)`),
		setDeadline: s.Statement(`UPDATE ` + t.open + ` SET deadline = ?, revision = revision + 1, parked = FALSE` + one),
		noteCancelled: s.InsertSelect(ended, `SELECT lane, kind, 0, token, started, since, deadline, args, `+strconv.Itoa(int(Cancelled))+`, ?, 0, 0, 0, 0 FROM `+
			t.open+one+s.ForUpdate()),
		deleteOne:     s.Statement(`DELETE FROM ` + t.open + one),
		lockOpen:      s.WhereIn(`SELECT token, revision FROM `+t.open, "lane", ` AND kind = ?`+s.SkipLocked()),
		deleteOpen:    s.WhereIn(`DELETE FROM `+t.open, "lane", ` AND kind = ?`),
		deleteAnswers: s.WhereIn(`DELETE FROM `+t.answers, "id", ""),
		findOpen: s.WhereIn(`SELECT lane, kind, token, started, inserted, since, deadline, revision, round, chained, parked, wait_key, args, `+
			hasAnswers+` FROM `+t.open+` AS w`, "lane", ""),
		findEnded: s.WhereIn(`SELECT lane, kind, slot, token, started, since, deadline, args, outcome, ended, source, reply_id, reply_offset, reply_time, `+
			hasAnswers+` FROM `+t.ended+` AS w`, "lane", ""),
		findProgress: s.Statement(`SELECT source, topic, passed, checked, end_offset, answered FROM ` + t.progress),
		addProgress:  s.InsertSelect(progress, `VALUES (?, ?, 0, 0, 0, 0)`),
		addEnded:     s.Inserter(ended), storeAnswers: s.Inserter(answers), offerAnswers: offerAnswers,
	}
}

// A storedWait is what open and ended waits have in common.
type storedWait struct {
	lane int64
	kind string
	// token tells a wait from the earlier and later ones of its kind and key.
	token                    int64
	started, since, deadline int64
	args                     []byte
}

func (w *storedWait) row(key []byte) Row {
	row := Row{Kind: w.kind, Key: string(key), Started: time.UnixMilli(w.started)}
	if len(w.args) > 0 {
		row.Args = w.args
	}
	if w.deadline != never {
		row.Deadline = time.UnixMilli(w.deadline)
	}
	return row
}

// An openWait is a row of the first table.
type openWait struct {
	storedWait
	key             []byte
	revision, round int64
	// skew is how far since has been moved back; see skewOf.
	skew int64
	// chained says that a function has started it, so that it begins at a time in the log.
	chained bool
	// parked says that its deadline is among the inbox's parked messages, unless an operator has discarded that.
	parked bool
}

// begins is since as Start has stored it.
func (w *openWait) begins() int64 { return w.since + w.skew }

// checkedBy reports whether a partition that has checked this round has looked back for w.
func (w *openWait) checkedBy(round int64) bool { return w.round != 0 && w.round <= round }

// skewOf is how far the clock of Start's caller was ahead of the database's. The wait begins that much
// earlier. Readers correct for a clock that is behind, so no difference between the two hides a reply.
func skewOf(started, inserted int64) int64 { return max(started-inserted, 0) }

// An endedWait is a row of the table of ended waits.
type endedWait struct {
	storedWait
	outcome     Outcome
	slot, ended int64
	// These describe the reply, if there was one. Its time is where a chain goes on.
	source, replyID, replyOffset, replyTime int64
}

// endedWidth is how many values appendTo appends.
const endedWidth = 14

// appendTo appends the values for rows.addEnded.
func (w *endedWait) appendTo(values []any) []any {
	return append(values, w.lane, w.kind, w.slot, w.token, w.started, w.since, w.deadline, append([]byte{}, w.args...),
		int64(w.outcome), w.ended, w.source, w.replyID, w.replyOffset, w.replyTime)
}

// A keyState is what the tables have for one key.
type keyState struct {
	open       []*openWait  // by kind
	ended      []*endedWait // the latest first
	hasAnswers bool
}

type keyStates map[int64]*keyState

func (s keyStates) add(lane int64) *keyState {
	if s[lane] == nil {
		s[lane] = new(keyState)
	}
	return s[lane]
}

// lookUpOpen returns the open waits of those lanes that have any.
func (r rows) lookUpOpen(tx sqlstore.Tx, lanes []int64) (keyStates, error) {
	var (
		w          openWait
		inserted   int64
		hasAnswers bool
	)
	found := make(keyStates, len(lanes))
	dest := []any{&w.lane, &w.kind, &w.token, &w.started, &inserted, &w.since, &w.deadline, &w.revision, &w.round, &w.chained, &w.parked, &w.key, &w.args, &hasAnswers}
	return found, tx.ForEachRow(dest, func() {
		w.skew = skewOf(w.started, inserted)
		w.since -= w.skew
		state := found.add(w.lane)
		state.open, state.hasAnswers = append(state.open, new(w)), hasAnswers
		slices.SortFunc(state.open, func(a, b *openWait) int { return cmp.Compare(a.kind, b.kind) })
	}, r.findOpen, sqlstore.JSONList(lanes))
}

// lookUp returns the open and the ended waits. It reads those in this order, so a wait that ends
// meanwhile is among one or both.
func (r rows) lookUp(tx sqlstore.Tx, lanes []int64) (keyStates, error) {
	found, err := r.lookUpOpen(tx, lanes)
	if err != nil {
		return nil, err
	}
	var (
		w          endedWait
		hasAnswers bool
	)
	dest := []any{&w.lane, &w.kind, &w.slot, &w.token, &w.started, &w.since, &w.deadline, &w.args, &w.outcome, &w.ended, &w.source, &w.replyID, &w.replyOffset, &w.replyTime, &hasAnswers}
	return found, tx.ForEachRow(dest, func() {
		state := found.add(w.lane)
		state.ended, state.hasAnswers = append(state.ended, new(w)), state.hasAnswers || hasAnswers
		slices.SortFunc(state.ended, func(a, b *endedWait) int { return cmp.Compare(b.ended, a.ended) })
	}, r.findEnded, sqlstore.JSONList(lanes))
}

// A progress is a partition's watermarks.
type progress struct {
	topic           string
	passed, checked int64
	// All before the offset end had been written by the time answered.
	end, answered int64
}

// readProgress returns the watermarks by source.
func (r rows) readProgress(tx sqlstore.Tx) (map[int64]progress, error) {
	var (
		source int64
		p      progress
	)
	all := map[int64]progress{}
	return all, tx.ForEachRow([]any{&source, &p.topic, &p.passed, &p.checked, &p.end, &p.answered}, func() { all[source] = p }, r.findProgress)
}
