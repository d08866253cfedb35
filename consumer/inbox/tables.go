package inbox

import (
	"crypto/sha256"
	"encoding/binary"
	"hash/crc32"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/inboxext"
	"github.com/waybill-go/waybill/internal/sqlstore"
	"github.com/waybill-go/waybill/sender/outbox"
)

// ErrVersion is the error for tables whose version this release doesn't know.
var ErrVersion = sqlstore.ErrVersion

// DDL returns the statements that create the tables, for a migration tool.
func DDL(cfg Config) (string, error) {
	in, err := describe(cfg)
	if err != nil {
		return "", err
	}
	return in.tables.layout().DDL(), nil
}

// tables has the quoted names of one inbox's tables.
//
// Times in them are milliseconds since 1970, by the replicas' clocks, which decide only
// when something is retried or purged. A revision is a random number; see revision.
type tables struct {
	names                        sqlstore.Names
	positions, parked, held, ids string
}

func (t tables) layout() sqlstore.Layout {
	const bigint, integer, text = sqlstore.BigInt, sqlstore.Integer, sqlstore.Text
	required := sqlstore.Required
	return sqlstore.Layout{
		Title: "Waybill inbox",
		Names: t.names,
		State: sqlstore.CreateTable{Comment: "One row: the version.", Name: t.names.Table("_state")},
		Create: []sqlstore.Change{
			sqlstore.CreateTable{
				Comment: "Where each group goes on in each partition.",
				Name:    t.positions,
				Columns: []sqlstore.Column{
					{Name: "id", Type: bigint, Constraints: "PRIMARY KEY"},
					required("consumer_group", text), required("topic", text), required("topic_partition", integer),
					required("next_offset", bigint), required("log_id", text), required("log_epoch", bigint), required("revision", bigint),
				},
			},
			sqlstore.CreateTable{
				Comment: "Each ordering key (lane) that has messages in the next table, and why the first of them (head) is parked.",
				Name:    t.parked,
				Columns: []sqlstore.Column{
					{Name: "lane", Type: bigint, Constraints: "PRIMARY KEY"},
					required("source", bigint), required("consumer_group", text),
					required("head", bigint), required("messages", bigint),
					{Name: "reason", Type: text}, required("attempts", integer), required("since", bigint), required("due", bigint), required("slow", sqlstore.Boolean),
				},
			},
			sqlstore.CreateIndex{Name: t.names.Index("_parked_due"), Table: t.parked, Columns: "source, slow, due"},
			sqlstore.CreateIndex{Name: t.names.Index("_parked_head"), Table: t.parked, Columns: "head"},
			sqlstore.CreateTable{
				Comment: "Parked messages, and those that are held behind them.",
				Name:    t.held,
				Columns: []sqlstore.Column{
					{Name: "id", Type: sqlstore.SerialKey}, required("lane", bigint), required("topic", text),
					required("topic_partition", integer), required("message_offset", bigint), required("revision", bigint), required("message", sqlstore.SizedBytes),
				},
			},
			sqlstore.CreateIndex{Name: t.names.Index("_held_lane"), Table: t.held, Columns: "lane, id"},
			sqlstore.CreateTable{
				Comment: "A digest of each recent message that came from an outbox, in two halves.",
				Name:    t.ids,
				Columns: []sqlstore.Column{
					{Name: "high", Type: bigint, Constraints: "PRIMARY KEY"}, required("low", bigint), required("position_id", bigint), required("created", bigint),
				},
			},
			sqlstore.CreateIndex{Name: t.names.Index("_ids_age"), Table: t.ids, Columns: "position_id, created"},
		},
	}
}

// A source is a group and a topic. Its methods give the numbers under which its rows are
// found. Those are hashes, as names and keys can be too long for an index. They are stored, so
// they must never change.
type source struct {
	group, topic string
	id           int64
	extension    *inboxext.Extension // if set, it gives the lanes
}

func newSource(group, topic string) source {
	s := source{group: group, topic: topic}
	s.id = s.hash('s', []byte(topic+"\x00"+group))[0]
	return s
}

// scope is the column source of the blocked keys.
func (s source) scope() int64 {
	if s.extension != nil {
		return s.extension.Scope
	}
	return s.id
}

// polled reports whether the messages come from an extension's tables, and not from a log.
func (s source) polled() bool { return s.extension != nil && s.topic == s.extension.Polled }

// positionID is the id of a partition's position.
func (s source) positionID(partition int32) int64 {
	return s.hash('p', binary.BigEndian.AppendUint32(nil, uint32(partition)))[0]
}

// lane is the same for messages that must stay in order: those with one key, whatever
// their partition, or without a key those of one partition.
func (s source) lane(m *broker.Message) int64 {
	if s.extension != nil {
		return s.extension.Lane(m.Key)
	}
	if m.Key == nil {
		return s.positionID(m.Partition)
	}
	return s.hash('k', m.Key)[0]
}

// digest is the same for the copies of a message that an outbox has sent. It covers the
// key and the value, since a service may pass an id on with the headers of other messages.
func (s source) digest(m *broker.Message) (d digest, ok bool) {
	id, _ := m.Header(outbox.IDHeader)
	if len(id) == 0 || s.polled() {
		return d, false
	}
	data := binary.BigEndian.AppendUint32(make([]byte, 0, 128), crc32.ChecksumIEEE(m.Value))
	data = binary.BigEndian.AppendUint32(data, uint32(len(id)))
	return s.hash('i', append(append(data, id...), m.Key...)), true
}

type digest = [2]int64

func (s source) hash(kind byte, data []byte) digest {
	prefix := binary.BigEndian.AppendUint64(append(make([]byte, 0, 160), kind), uint64(s.id))
	sum := sha256.Sum256(append(prefix, data...))
	return digest{int64(binary.BigEndian.Uint64(sum[:])), int64(binary.BigEndian.Uint64(sum[8:]))}
}
