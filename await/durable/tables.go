package durable

import (
	"crypto/sha256"
	"encoding/binary"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/sqlstore"
)

// ErrVersion is the error for tables whose version this release doesn't know.
var ErrVersion = sqlstore.ErrVersion

// DDL returns the statements that create the tables, for a migration tool. The inbox's
// tables come from inbox.DDL.
func DDL(cfg Config) (string, error) {
	w, err := describe(cfg)
	if err != nil {
		return "", err
	}
	return w.tables.layout().DDL(), nil
}

// tables has the quoted names of the tables. Times in them are milliseconds since 1970.
type tables struct {
	names                                        sqlstore.Names
	open, ended, answers, progress, marks, state string
}

func newTables(n sqlstore.Names) tables {
	return tables{n, n.Table(""), n.Table("_ended"), n.Table("_answers"), n.Table("_progress"), n.Table("_marks"), n.Table("_state")}
}

func (t tables) layout() sqlstore.Layout {
	required := sqlstore.Required
	number := func(name string) sqlstore.Column { return required(name, sqlstore.BigInt) }
	kind, args, parked := required("kind", sqlstore.IndexedText), required("args", sqlstore.Bytes), required("parked", sqlstore.Boolean)
	return sqlstore.Layout{
		Title: "Waybill durable waits",
		Names: t.names,
		State: sqlstore.CreateTable{
			Comment: "One row: the version, the group that the tables belong to, and the last round of new waits.",
			Name:    t.state,
			Columns: []sqlstore.Column{
				{Name: "consumer_group", Type: sqlstore.Text, Constraints: "NOT NULL DEFAULT ''"},
				{Name: "last_round", Type: sqlstore.BigInt, Constraints: "NOT NULL DEFAULT 0"},
			},
		},
		Create: []sqlstore.Change{
			sqlstore.CreateTable{
				Comment: "The open waits. A lane is a hash of the key. Replies count from since on. A new wait has round 0.",
				Name:    t.open,
				Key:     []string{"lane", "kind"},
				Columns: []sqlstore.Column{
					number("lane"), number("token"), number("started"), number("inserted"), number("since"), number("deadline"),
					number("revision"), number("round"), required("chained", sqlstore.Boolean), parked, kind, required("wait_key", sqlstore.Bytes), args,
				},
			},
			sqlstore.CreateIndex{Name: t.names.Index("_deadline"), Table: t.open, Columns: "deadline, token"},
			sqlstore.CreateIndex{Name: t.names.Index("_round"), Table: t.open, Columns: "round"},
			sqlstore.CreateTable{
				Comment: "For each kind and key, the last end in each slot. Replies have one for each partition and arguments, and all other ends share slot 0.",
				Name:    t.ended,
				Key:     []string{"lane", "kind", "slot"},
				Columns: []sqlstore.Column{
					number("lane"), number("slot"), number("token"), number("started"), number("since"), number("deadline"), number("ended"),
					number("source"), number("reply_id"), number("reply_offset"), number("reply_time"), required("outcome", sqlstore.Integer), kind, args,
				},
			},
			sqlstore.CreateIndex{Name: t.names.Index("_ended_age"), Table: t.ended, Columns: "ended"},
			sqlstore.CreateTable{
				Comment:    "Replies that have matched a wait, until it is certain that none came before them.",
				Name:       t.answers,
				ShortLived: true,
				Columns: []sqlstore.Column{
					{Name: "id", Type: sqlstore.BigInt, Constraints: "PRIMARY KEY"}, number("lane"), number("reply_time"), number("source"),
					number("reply_offset"), parked, required("topic", sqlstore.Text), required("message", sqlstore.SizedBytes),
				},
			},
			sqlstore.CreateIndex{Name: t.names.Index("_answers_lane"), Table: t.answers, Columns: "lane"},
			sqlstore.CreateIndex{Name: t.names.Index("_answers_time"), Table: t.answers, Columns: "reply_time"},
			sqlstore.CreateTable{
				Comment: "For each partition (source), the time that it has been read past, the last round that it has looked back for, and where it ended at the latest mark.",
				Name:    t.progress,
				Columns: []sqlstore.Column{
					{Name: "source", Type: sqlstore.BigInt, Constraints: "PRIMARY KEY"}, required("topic", sqlstore.Text), number("passed"), number("checked"),
					number("end_offset"), number("answered"),
				},
			},
			sqlstore.CreateTable{
				Comment: "Where each partition ended at some times, which dates a message whatever its sender's clock says.",
				Name:    t.marks,
				Key:     []string{"source", "end_offset"},
				Columns: []sqlstore.Column{number("source"), number("end_offset"), number("taken")},
			},
			sqlstore.CreateIndex{Name: t.names.Index("_marks_age"), Table: t.marks, Columns: "source, taken"},
		},
	}
}

// Rows are found by the hashes below. Those are stored, so they must never change.

// lane is the same for the waits and the messages of one key, in the inbox too.
func (w *Waits) lane(key []byte) int64 { return hash(w.store.ID(), key) }

// sourceOf stands for a partition.
func sourceOf(p broker.Partition) int64 { return hash(p.Topic, nil, int64(p.ID)) }

// idOf stands for a message. It covers the time, since a log that is truncated gives out offsets again.
func idOf(m *broker.Message) int64 {
	return hash(m.Topic, nil, int64(m.Partition), m.Offset, m.Time.UnixMilli())
}

// slotOf stands for the waits with the same arguments whose reply was in one partition.
func slotOf(source int64, args []byte) int64 { return hash("", args, source) }

func hash(name string, data []byte, numbers ...int64) int64 {
	text := append(append(append(make([]byte, 0, 128), name...), 0), data...)
	for _, n := range numbers {
		text = binary.BigEndian.AppendUint64(text, uint64(n))
	}
	sum := sha256.Sum256(text)
	return int64(binary.BigEndian.Uint64(sum[:]))
}
