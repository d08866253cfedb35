// Package durable waits for replies in a SQL database: for days, through restarts, and
// on any number of replicas. A wait is a row, so it costs no memory.
//
// A wait ends once: by its first reply, by its deadline, or when it is cancelled. Its
// function runs in the transaction that ends it, on package inbox and by that package's rules.
//
// # How it works
//
// A reply usually ends its wait as it is read. Two things can be unknown then: whether an
// earlier reply was read before the wait was committed, and whether another partition has one.
// In those cases the reply is stored as an answer, which the timer releases when that is known.
//
// So each partition has two watermarks. It has passed a time once all that was written by
// then is handled. It has checked a round once it has looked back for that round's new waits.
// The timer acts on deadlines and answers that lie behind the watermarks of all partitions.
//
// # Files
//
//	group.go     which group and which topics the tables are for
//	kind.go      defining a kind of wait
//	wait.go      Start, Cancel and SetDeadline
//	list.go      an operator's calls, and counts
//	run.go       Run, and the goroutines that it starts
//	health.go    their failures
//	reader.go    one partition's messages, on their way to the inbox
//	event.go     what is known of such a message, and how that travels with it
//	match.go     which waits a message is for
//	settle.go    the inbox's handler, which decides what each message and deadline does
//	end.go       carrying that out in the tables
//	call.go      calling the kinds' functions
//	parking.go   what the tables note of a parked message
//	progress.go  rounds, and the watermark of time
//	purge.go     forgetting old ends and marks
//	lookback.go  finding the replies that were read before their wait was committed
//	offer.go     storing those as answers
//	recent.go    the index of recent messages, which saves reading them again
//	timer.go     the stream of deadlines and answers that are due
//	due.go       finding those, and their order
//	tables.go    the tables, with their shared statements in rows.go
//
// Tests that need a database are in test/durable.
package durable

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waybill-go/waybill/await"
	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/consumer/inbox"
	"github.com/waybill-go/waybill/internal/sqlstore"
)

// A Dialect is a kind of database. It is the same type as inbox.Dialect.
type Dialect = sqlstore.Kind

// The dialects.
const (
	PostgreSQL Dialect = sqlstore.PostgreSQL
	SQLite     Dialect = sqlstore.SQLite
	// MySQL is for MariaDB too.
	MySQL Dialect = sqlstore.MySQL
)

// Config says where the waits and their replies are. Run needs Group and Topics.
type Config struct {
	// Group is the consumer group by which replicas share the work. The tables belong
	// to the first group that opens them.
	Group string
	// Topics has the topics with replies, and the part of their messages that is compared
	// with Wait.Key. For nil that is the message's own key.
	Topics map[string]await.Key
	// RetiredTopics have been taken out of Topics on purpose. A replica that lacks any other topic which
	// the group has had ends no wait, since that topic may have its reply.
	RetiredTopics []string
	// Registry, if set, gives replies their schemas, as in consumer.Config.
	Registry broker.Registry `json:"-"`

	// Dialect defaults to PostgreSQL.
	Dialect Dialect
	// Table is taken as it is spelled. Five more tables have this name with _ended, _answers,
	// _progress, _marks and _state after it. Default "waybill_waits".
	Table string
	// Schema is where the tables are. By default the connection decides.
	Schema string

	// Inbox has the settings for transactions and parked messages. It takes its Dialect,
	// Schema and Logger from here, and can have no Matcher. MaxBatch defaults to 500. It has no
	// outage rule, since a partition that waits would hold back every deadline.
	Inbox inbox.Config
	// Reset, AcceptGap and MaxBufferedBytes are as in consumer.Config, but the last defaults to
	// 4 MiB. Half as much again is kept of the messages that were read last.
	Reset            consumer.Reset
	AcceptGap        bool
	MaxBufferedBytes int

	// KeepEnded is how long an ended wait is remembered, to tell a late reply. Default 7 days.
	KeepEnded time.Duration

	// Logger defaults to slog.Default().
	Logger *slog.Logger
}

// Waits is one group's waits in one database. It is safe for concurrent use, and needs no closing.
type Waits struct {
	cfg    Config
	keys   map[string]broker.KeyFunc // by topic
	inbox  *inbox.Inbox
	tables tables
	store  *sqlstore.Store
	rows   rows

	defining sync.Mutex
	kinds    atomic.Pointer[map[string]*Definition]
	running  atomic.Bool
	runner   atomic.Pointer[runner] // the latest
}

// Open checks that the tables exist, the inbox's too. With a pgx pool, pass stdlib.OpenDBFromPool(pool).
func Open(ctx context.Context, db *sql.DB, cfg Config) (*Waits, error) {
	return open(ctx, db, cfg, false)
}

// Setup is Open, but first creates the tables if they are missing. Any number
// of replicas can call it at once.
func Setup(ctx context.Context, db *sql.DB, cfg Config) (*Waits, error) {
	return open(ctx, db, cfg, true)
}

func open(ctx context.Context, db *sql.DB, cfg Config, create bool) (*Waits, error) {
	w, err := describe(cfg)
	if err != nil {
		return nil, err
	}
	openStore, openInbox := sqlstore.Open, inbox.Open
	if create {
		openStore, openInbox = sqlstore.Setup, inbox.Setup
	}
	if w.store, err = openStore(ctx, db, w.tables.layout()); err != nil {
		return nil, w.wrapError("open", err)
	}
	if w.inbox, err = openInbox(ctx, db, w.cfg.Inbox); err != nil {
		return nil, w.wrapError("open", err)
	}
	w.rows = newRows(w.store, w.tables)
	if err := w.join(ctx); err != nil {
		return nil, w.wrapError("open", err)
	}
	w.kinds.Store(&map[string]*Definition{})
	return w, nil
}

// describe returns a Waits that has only its settings and table names.
func describe(cfg Config) (*Waits, error) {
	cfg.Table = cmp.Or(cfg.Table, "waybill_waits")
	cfg.MaxBufferedBytes = cmp.Or(cfg.MaxBufferedBytes, 4<<20)
	cfg.Inbox.MaxBatch = cmp.Or(cfg.Inbox.MaxBatch, 500)
	cfg.KeepEnded = cmp.Or(cfg.KeepEnded, 7*24*time.Hour)
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	cfg.Inbox.Dialect, cfg.Inbox.Schema, cfg.Inbox.Logger = cfg.Dialect, cfg.Schema, cfg.Logger
	cfg.Inbox.NoOutageRule = true
	cfg.Topics, cfg.RetiredTopics = maps.Clone(cfg.Topics), slices.Clone(cfg.RetiredTopics)
	switch {
	case cfg.MaxBufferedBytes < 0 || cfg.KeepEnded < 0:
		return nil, errors.New("waits: a limit or duration is negative")
	case cfg.Inbox.Matcher != nil || cfg.Inbox.Args != nil:
		return nil, errors.New("waits: a matcher belongs in a Kind, and not in Config.Inbox")
	case !sqlstore.IsValidText(cfg.Group):
		return nil, errors.New("waits: the group has a NUL or isn't UTF-8")
	}
	names, err := sqlstore.NewNames(cfg.Dialect, cfg.Schema, cfg.Table, "_answers_time")
	if err != nil {
		return nil, fmt.Errorf("waits: %w", err)
	}
	w := &Waits{cfg: cfg, keys: map[string]broker.KeyFunc{}, tables: newTables(names)}
	for topic, key := range cfg.Topics {
		if topic == "" || topic == deadlineTopic {
			return nil, fmt.Errorf("waits: %q can't be a topic's name", topic)
		}
		if key == nil {
			key, cfg.Topics[topic] = await.ByKey(), await.ByKey()
		}
		if w.keys[topic], err = await.KeyFunc(key); err != nil {
			return nil, fmt.Errorf("waits: the key of topic %q: %w", topic, err)
		}
	}
	return w, nil
}

// Group returns Config.Group.
func (w *Waits) Group() string { return w.cfg.Group }

// Inbox returns the inbox in which replies and deadlines are parked.
func (w *Waits) Inbox() *inbox.Inbox { return w.inbox }

// wrapError says which tables and which action an error comes from. It returns nil for nil.
func (w *Waits) wrapError(action string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("waits %q: %s: %w", w.cfg.Table, action, w.tables.names.Explain(err))
}
