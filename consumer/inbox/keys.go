package inbox

import (
	"database/sql"
	"math"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/sqlstore"
)

// A keyTable has the statements on the two tables for blocked keys. A key is blocked while
// it has a row in the first, which counts its messages in the second. Whoever adds or
// removes messages changes that row, so its lock keeps any from being left behind.
//
// The first message is parked if the row has a reason. Otherwise it is about to be handled.
type keyTable struct {
	findBlocked, grow, insertKey, insertMessage, readHead sqlstore.Statement
	sizes, page                                           sqlstore.Statement
	swap, deleteHead, deleteMessages, deleteKey, shrink   sqlstore.Statement
}

// never is the due time of a message that only an operator retries.
const never = math.MaxInt64

func newKeyTable(s *sqlstore.Store, t tables) keyTable {
	// With "lane = ?" the planner could walk the primary key, through other keys' messages, and with BETWEEN MariaDB sorts the whole lane.
	const ofLane = ` WHERE lane >= ? AND lane <= ?`
	firstID := `(SELECT id FROM ` + t.held + ofLane + ` ORDER BY lane, id LIMIT 1)`
	return keyTable{
		findBlocked: s.WhereIn(`SELECT lane FROM `+t.parked, "lane", ""),
		grow:        s.Statement(`UPDATE ` + t.parked + ` SET messages = messages + ? WHERE lane = ?`),
		insertKey: s.Statement(`INSERT INTO ` + t.parked + ` (lane, source, consumer_group, head, messages, reason, attempts, since, due, slow)
			VALUES (?, ?, ?, ` + firstID + `, ?, ?, ?, ?, ?, ?)`),
		insertMessage:  s.Statement(`INSERT INTO ` + t.held + ` (lane, topic, topic_partition, message_offset, revision, message) VALUES (?, ?, ?, ?, 0, ?)`),
		readHead:       s.Statement(`SELECT head FROM ` + t.parked + ` WHERE lane = ?`),
		sizes:          s.Statement(`SELECT id, ` + s.Size("message") + ` FROM ` + t.held + ofLane + ` AND id > ? ORDER BY lane, id LIMIT ?`),
		page:           s.WhereIn(`SELECT id, topic, topic_partition, message_offset, revision, message FROM `+t.held, "id", ` ORDER BY id`),
		swap:           s.Statement(`UPDATE ` + t.held + ` SET revision = ? WHERE id = ? AND revision = ?`),
		deleteHead:     s.Statement(`DELETE FROM ` + t.held + ` WHERE id = ? AND revision = ?`),
		deleteMessages: s.WhereIn(`DELETE FROM `+t.held, "id", ""),
		deleteKey:      s.Statement(`DELETE FROM ` + t.parked + ` WHERE lane = ? AND messages = ?`),
		shrink: s.Statement(`UPDATE ` + t.parked + ` SET messages = messages - ?, reason = NULL, attempts = 0, slow = FALSE, head = ` + firstID +
			` WHERE lane = ?`),
	}
}

// blocked returns the set of those lanes that are blocked.
func (t keyTable) blocked(tx sqlstore.Tx, lanes []int64) (map[int64]bool, error) {
	var lane int64
	found := map[int64]bool{}
	return found, tx.ForEachRow([]any{&lane}, func() { found[lane] = true }, t.findBlocked, sqlstore.JSONList(lanes))
}

// A verdict is why a message is parked, and until when.
type verdict struct {
	reason   string
	attempts int
	due      int64
	slow     bool // the failure took long
}

// join stores messages behind those of a lane, if that is still blocked.
func (t keyTable) join(tx sqlstore.Tx, lane int64, messages []*broker.Message) (blocked bool, err error) {
	// Lock the key first, so that its messages get their ids in the order of their commits.
	if grown, err := tx.Change(t.grow, len(messages), lane); err != nil || grown == 0 {
		return false, err
	}
	return true, t.insert(tx, lane, messages)
}

// block stores the first messages of a lane, and returns the id of its head. That is parked,
// or without a verdict is due at once.
func (t keyTable) block(tx sqlstore.Tx, from source, lane int64, messages []*broker.Message, v verdict) (head int64, err error) {
	if err := t.insert(tx, lane, messages); err != nil {
		return 0, err
	}
	// The insert finds the head itself. On MySQL a query would see messages that a retry has just removed.
	now := time.Now().UnixMilli()
	err = tx.Exec(t.insertKey, lane, from.scope(), sqlstore.ToValidText(from.group), lane, lane, len(messages),
		sql.NullString{String: v.reason, Valid: v.attempts > 0}, v.attempts, now, max(v.due, now), v.slow)
	if err == nil {
		err = tx.QueryRow(t.readHead, lane).Scan(&head)
	}
	return head, err
}

func (t keyTable) insert(tx sqlstore.Tx, lane int64, messages []*broker.Message) error {
	for _, m := range messages {
		if err := tx.Exec(t.insertMessage, lane, m.Topic, m.Partition, m.Offset, sqlstore.EncodeMessage(m, broker.Route{})); err != nil {
			return err
		}
	}
	return nil
}

// A storedMessage is a parked or held message. Its revision's row is its id.
type storedMessage struct {
	broker.Message
	revision
	// damage is why it can't be decoded.
	damage error
}

func (m *storedMessage) decode(data []byte) {
	partition, offset := m.Partition, m.Offset
	m.Message, _, m.damage = sqlstore.DecodeMessage(m.Topic, data)
	m.Partition, m.Offset = partition, offset
}

// maxPageBytes ends a page of messages.
const maxPageBytes = 8 << 20

// read returns a lane's next messages after an id, in order.
func (t keyTable) read(tx sqlstore.Tx, lane, after int64, limit int) (page []storedMessage, err error) {
	var (
		ids             []int64
		id, size, total int64
	)
	err = tx.ForEachRow([]any{&id, &size}, func() {
		if total < maxPageBytes {
			ids, total = append(ids, id), total+size
		}
	}, t.sizes, lane, lane, after, limit)
	if err != nil || len(ids) == 0 {
		return nil, err
	}
	var data []byte
	m := storedMessage{revision: revision{swap: t.swap}}
	err = tx.ForEachRow([]any{&m.row, &m.Topic, &m.Partition, &m.Offset, &m.value, &data}, func() {
		m.decode(data)
		page = append(page, m)
	}, t.page, sqlstore.JSONList(ids))
	return page, err
}

// remove deletes a lane's first message, and those with the ids that follow it. It reports
// whether that has unblocked the lane. If the first has changed, the error is errStale.
func (t keyTable) remove(tx sqlstore.Tx, lane int64, head revision, following []int64) (unblocked bool, err error) {
	if err := changeOne(tx, t.deleteHead, head.row, head.value); err != nil {
		return false, err
	}
	if len(following) > 0 {
		if err := tx.Exec(t.deleteMessages, sqlstore.JSONList(following)); err != nil {
			return false, err
		}
	}
	count := 1 + len(following)
	if deleted, err := tx.Change(t.deleteKey, lane, count); err != nil || deleted > 0 {
		return deleted > 0, err
	}
	return false, tx.Exec(t.shrink, count, lane, lane, lane)
}
