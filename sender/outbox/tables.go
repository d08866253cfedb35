package outbox

import (
	"errors"
	"fmt"

	"github.com/waybill-go/waybill/internal/sqlstore"
)

// ErrVersion is the error for tables whose version this release doesn't know.
var ErrVersion = sqlstore.ErrVersion

// DDL returns the statements that create the tables, for a migration tool.
func DDL(cfg Config) (string, error) {
	t, err := newTables(cfg)
	if err != nil {
		return "", err
	}
	return t.layout().DDL(), nil
}

// UpgradeDDL returns the statements that upgrade tables of version 1, for a
// migration tool. They must run in one transaction.
func UpgradeDDL(cfg Config) (string, error) {
	t, err := newTables(cfg)
	if err != nil {
		return "", err
	}
	if cfg.Dialect == MySQL {
		return "", errors.New("outbox: MySQL never had tables of version 1: use DDL")
	}
	return t.layout().UpgradeDDL(1), nil
}

// tables has the quoted names of one outbox's tables.
//
// Times in them are milliseconds since 1970, by the database's clock, and lists are JSON
// arrays. The column lane is a row's ordering key, turn is the number of a leader's
// term, and turn_ends is when its lease expires.
type tables struct {
	names                        sqlstore.Names
	pending, held, state, relays string
}

func newTables(cfg Config) (tables, error) {
	n, err := sqlstore.NewNames(cfg.Dialect, cfg.Schema, cfg.table(), "_held_parked")
	if err != nil {
		return tables{}, fmt.Errorf("outbox: %w", err)
	}
	return tables{n, n.Table(""), n.Table("_held"), n.Table("_state"), n.Table("_relays")}, nil
}

// A payload is the columns of a row that hold its message.
type payload struct {
	topic   string
	message []byte // see sqlstore.EncodeMessage
}

// A batch ends with the row that reaches either limit.
const (
	maxBatchRows  = 8192
	maxBatchBytes = 16 << 20
)

func (t tables) newQueue(store *sqlstore.Store) *sqlstore.Queue[payload] {
	return sqlstore.NewQueue(store, sqlstore.QueueTables{
		Pending: t.pending, Held: t.held, Payload: []string{"topic", "message"},
		SizeColumn: "message", BatchRows: maxBatchRows, BatchBytes: maxBatchBytes,
	}, func(p *payload) []any { return []any{&p.topic, &p.message} })
}

func column(name string, typ sqlstore.Type, constraints string) sqlstore.Column {
	return sqlstore.Column{Name: name, Type: typ, Constraints: constraints}
}

// The columns that appear in more than one place.
var (
	laneColumn        = column("lane", sqlstore.BigInt, "NOT NULL")
	createdColumn     = column("created", sqlstore.BigInt, "NOT NULL")
	topicColumn       = column("topic", sqlstore.Text, "NOT NULL")
	destinationColumn = column("destination", sqlstore.IndexedText, "NOT NULL DEFAULT ''")
	turnColumn        = column("turn", sqlstore.BigInt, "NOT NULL DEFAULT 0")
	editsColumn       = column("edits", sqlstore.BigInt, "NOT NULL DEFAULT 0")
)

func (t tables) layout() sqlstore.Layout {
	return sqlstore.Layout{
		Title: "Waybill outbox",
		Names: t.names,
		State: sqlstore.CreateTable{
			Comment: "One row: the version, the latest term (turn) of any relay, and the count of an operator's edits.",
			Name:    t.state,
			Columns: []sqlstore.Column{turnColumn, editsColumn},
		},
		Create: []sqlstore.Change{
			sqlstore.CreateTable{
				Comment: "Messages that wait for their destination's relay. Those with one ordering key (lane) are sent in order.",
				Name:    t.pending,
				Columns: []sqlstore.Column{
					column("id", sqlstore.SerialKey, ""), laneColumn, createdColumn, topicColumn,
					column("message", sqlstore.SizedBytes, "NOT NULL"), destinationColumn,
				},
				ShortLived: true,
			},
			t.createQueueIndex(),
			sqlstore.CreateTable{
				Comment: "Messages that the broker refused, which have a reason, and those that are held behind them.",
				Name:    t.held,
				Columns: []sqlstore.Column{
					column("id", sqlstore.BigInt, "PRIMARY KEY"), laneColumn, createdColumn, topicColumn,
					column("reason", sqlstore.Text, ""), column("message", sqlstore.Bytes, "NOT NULL"), destinationColumn,
				},
			},
			sqlstore.CreateIndex{Name: t.names.Index("_held_lane"), Table: t.held, Columns: "lane"},
			sqlstore.CreateIndex{Name: t.names.Index("_held_parked"), Table: t.held, Columns: "id", Where: "reason IS NOT NULL"},
			t.createRelays(),
		},
		Migrations: []sqlstore.Migration{t.toVersion2()},
	}
}

func (t tables) createQueueIndex() sqlstore.Change {
	return sqlstore.CreateIndex{Name: t.names.Index("_queue"), Table: t.pending, Columns: "destination, id"}
}

func (t tables) createRelays() sqlstore.Change {
	return sqlstore.CreateTable{
		Comment: "Each destination's lease, and the batch that its relay is committing.",
		Name:    t.relays,
		Columns: []sqlstore.Column{
			column("destination", sqlstore.IndexedText, "PRIMARY KEY"),
			turnColumn,
			column("turn_ends", sqlstore.BigInt, "NOT NULL DEFAULT 0"),
			column("batch_rows", sqlstore.Text, ""),
			column("batch_destinations", sqlstore.Text, `NOT NULL DEFAULT '[""]'`),
			column("batch_number", sqlstore.BigInt, "NOT NULL DEFAULT 0"),
			column("batch_group", sqlstore.Text, "NOT NULL DEFAULT ''"),
			column("batch_topic", sqlstore.Text, "NOT NULL DEFAULT ''"),
			column("in_doubt", sqlstore.Boolean, "NOT NULL DEFAULT FALSE"),
			column("batch_places", sqlstore.Text, ""),
		},
	}
}

// toVersion2 adds destinations. Replicas of version 1 that still run can go on inserting.
// Their relays stop at the new version, and the new term voids what one has under way.
func (t tables) toVersion2() sqlstore.Migration {
	const batchColumns = "batch_rows, batch_number, batch_group, batch_topic, in_doubt"
	changes := []sqlstore.Change{
		sqlstore.AddColumn{Table: t.pending, Column: destinationColumn},
		sqlstore.AddColumn{Table: t.held, Column: destinationColumn},
		t.createQueueIndex(),
		t.createRelays(),
		// This row has term 0 until a relay takes over the rows of version 1. See errVersion1Unclaimed.
		sqlstore.SQL(`INSERT INTO ` + t.relays + ` (destination, ` + batchColumns + `) SELECT '', ` + batchColumns + ` FROM ` + t.state),
		sqlstore.AddColumn{Table: t.state, Column: editsColumn},
	}
	for _, name := range []string{"batch_rows", "batch_number", "batch_group", "batch_topic", "in_doubt", "turn_ends"} {
		changes = append(changes, sqlstore.SQL(`ALTER TABLE `+t.state+` DROP COLUMN `+name))
	}
	changes = append(changes, sqlstore.SQL(`UPDATE `+t.state+` SET turn = turn + 1`))
	return sqlstore.Migration{Lock: []string{t.pending, t.held}, Changes: changes}
}
