package durable

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/sqlstore"
)

// The limits of the timer's page.
const (
	pageKeys, pageAnswers = 1000, 2000
	pageBytes             = 8 << 20
)

// An answer is a row of that table, without its message.
type answer struct {
	id, time, source, offset, size int64
	parked                         bool
}

// readPage returns the messages for what is due. It reads the watermarks first, so that it
// sees every answer that lies behind them.
func (t *timer) readPage(tx sqlstore.Tx) (page []broker.Message, _ error) {
	behind, err := t.readWatermarks(tx)
	if err != nil {
		return nil, err
	}
	// Waits that an open transaction has locked gather at the front, and could fill every page.
	if t.metLock.Swap(false) && t.wasFull {
		t.skip += pageKeys
	} else if !t.wasFull {
		t.skip = 0
	}
	lanes, err := t.dueLanes(tx, behind)
	t.wasFull = len(lanes) >= pageKeys
	if err != nil || len(lanes) == 0 {
		return nil, err
	}
	states, err := t.rows.lookUpOpen(tx, lanes)
	if err != nil {
		return nil, err
	}
	answers, err := t.readAnswers(tx, lanes)
	if err != nil {
		return nil, err
	}
	var (
		due   []answer
		bytes int64
	)
	more := t.wasFull
	for _, lane := range lanes {
		first, next := nextOf(states.add(lane).open, answers[lane], behind)
		if first != nil {
			page = append(page, first.deadlineMessage())
		}
		for _, a := range next {
			if len(due) >= pageAnswers || bytes >= pageBytes {
				more = true
				break
			}
			due, bytes = append(due, a), bytes+a.size
		}
	}
	released, err := t.release(tx, due, behind.checked)
	if page = append(page, released...); more && len(page) > 0 {
		t.goOn()
	}
	return page, err
}

func (t *timer) readWatermarks(tx sqlstore.Tx) (progress, error) {
	t.mu.Lock()
	at, bounds := t.mark, t.bounds
	t.mu.Unlock()
	all, err := t.rows.readProgress(tx)
	if err = cmp.Or(err, t.checkTopics(all)); err != nil || t.cfg.AcceptGap {
		return watermarks(at, bounds, all), err
	}
	for _, p := range all {
		if _, exists := bounds[broker.Partition{Topic: p.topic}]; !exists && p.passed > 0 && t.keys[p.topic] != nil {
			return progress{}, fmt.Errorf("topic %q is gone, perhaps with replies; create it again, or set AcceptGap", p.topic)
		}
	}
	return watermarks(at, bounds, all), nil
}

// dueLanes returns the keys with a deadline or an answer behind the watermark, the oldest first. It leaves out
// those with a parked message, and those with a wait that isn't checked or is of a kind that this replica lacks.
func (t *timer) dueLanes(tx sqlstore.Tx, behind progress) (lanes []int64, _ error) {
	args := []any{behind.passed, behind.checked}
	for _, name := range slices.Sorted(maps.Keys(t.defined())) {
		if t.definition(name) != nil {
			args = append(args, name)
		}
	}
	kinds := strings.Repeat(", ?", len(args)-2)
	seen := map[int64]bool{}
	for _, from := range [][2]string{{t.tables.answers, "reply_time"}, {t.tables.open, "deadline"}} {
		query := fmt.Sprintf(`SELECT lane FROM %[1]s AS d WHERE %[2]s < ? AND (SELECT 1 FROM %[3]s AS p WHERE p.lane = d.lane) IS NULL
			AND (SELECT 1 FROM %[4]s AS w WHERE w.lane = d.lane AND (w.round = 0 OR w.round > ? OR w.kind NOT IN (''%[5]s)) LIMIT 1) IS NULL
			ORDER BY %[2]s LIMIT %[6]d OFFSET ?`, from[0], from[1], t.host.Parked, t.tables.open, kinds, pageKeys)
		var lane int64
		err := tx.ForEachRow([]any{&lane}, func() {
			if !seen[lane] {
				lanes, seen[lane] = append(lanes, lane), true
			}
		}, t.store.Statement(query), append(args, t.skip)...)
		if err != nil {
			return nil, err
		}
	}
	return lanes, nil
}

func (t *timer) readAnswers(tx sqlstore.Tx, lanes []int64) (map[int64][]answer, error) {
	query := t.store.WhereIn(`SELECT lane, id, reply_time, source, reply_offset, parked, `+t.store.Size("message")+` FROM `+t.tables.answers, "lane", "")
	var (
		lane int64
		a    answer
	)
	byLane := map[int64][]answer{}
	return byLane, tx.ForEachRow([]any{&lane, &a.id, &a.time, &a.source, &a.offset, &a.parked, &a.size},
		func() { byLane[lane] = append(byLane[lane], a) }, query, sqlstore.JSONList(lanes))
}

// nextOf returns what is next for a key, if that is due: a wait that times out, or answers. While
// a wait is open that is one step, since its function may change what the next one is.
func nextOf(open []*openWait, answers []answer, behind progress) (*openWait, []answer) {
	if slices.ContainsFunc(open, func(w *openWait) bool { return !w.checkedBy(behind.checked) }) {
		return nil, nil
	}
	sortAnswers(answers)
	due := 0
	for due < len(answers) && answers[due].time < behind.passed {
		due++
	}
	if len(open) == 0 {
		return nil, answers[:due]
	}
	first := slices.MinFunc(open, func(a, b *openWait) int { return cmp.Compare(a.deadline, b.deadline) })
	if first.deadline < behind.passed && (len(answers) == 0 || first.deadline < answers[0].time) {
		return first, nil
	}
	return nil, answers[:min(due, 1)]
}

// sortAnswers sorts by time, but keeps the order of each partition. A message can't have been
// written after one that follows it there, so its time is lowered to that one's.
func sortAnswers(answers []answer) {
	byPlace := func(a, b answer) int { return cmp.Or(cmp.Compare(a.source, b.source), cmp.Compare(a.offset, b.offset)) }
	slices.SortFunc(answers, byPlace)
	for i := len(answers) - 2; i >= 0; i-- {
		if answers[i].source == answers[i+1].source {
			answers[i].time = min(answers[i].time, answers[i+1].time)
		}
	}
	slices.SortFunc(answers, func(a, b answer) int { return cmp.Or(cmp.Compare(a.time, b.time), byPlace(a, b)) })
}

func (w *openWait) deadlineMessage() broker.Message {
	at := time.UnixMilli(w.deadline).UTC()
	value, _ := json.Marshal(deadline{Version: 1, Kind: w.kind, Deadline: at, Token: w.token, Revision: w.revision, Discarded: w.parked}) // Start has checked the year
	return broker.Message{Topic: deadlineTopic, Key: w.key, Value: value, Time: at}
}

// release returns the answers' messages, in the same order.
func (t *timer) release(tx sqlstore.Tx, due []answer, checked int64) (page []broker.Message, _ error) {
	if len(due) == 0 {
		return nil, nil
	}
	var (
		ids    []int64
		id     int64
		topic  string
		data   []byte
		damage error
	)
	for _, a := range due {
		ids = append(ids, a.id)
	}
	stored := make(map[int64]broker.Message, len(due))
	err := tx.ForEachRow([]any{&id, &topic, &data}, func() {
		m, _, err := sqlstore.DecodeMessage(topic, data)
		if stored[id] = m; err != nil {
			damage = fmt.Errorf("answer %d in %s: %w", id, t.tables.answers, err)
		}
	}, t.store.WhereIn(`SELECT id, topic, message FROM `+t.tables.answers, "id", ""), sqlstore.JSONList(ids))
	if err = cmp.Or(err, damage); err != nil {
		return nil, err
	}
	for _, a := range due {
		if m, found := stored[a.id]; found {
			e := unseal(m)
			e.time, e.checked, e.origin = a.time, checked, released
			if a.parked {
				e.origin = discarded
			}
			page = append(page, e.seal())
		}
	}
	return page, nil
}
