package client

import (
	"context"
	"database/sql"
	"encoding/json"
	"time"

	"github.com/waybill-go/waybill/await"
	"github.com/waybill-go/waybill/await/durable"
	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/test/chaos/history"
)

const (
	// WaitLife is the time from a wait's start to its first deadline.
	WaitLife = 2 * time.Second
	// LongLife takes its place for some.
	LongLife = 6 * time.Second
	// stepHeader says which wait of its order a reply is for.
	stepHeader = "step"
)

// kinds are the two kinds of wait. Their functions note whatever they get.
type kinds struct {
	waits              *durable.Waits
	oneTopic, twoTopic *durable.Definition
}

func (c *client) openKinds(ctx context.Context) (k *kinds, err error) {
	cfg := WaitsConfig(c.Orders, c.Copies)
	k = &kinds{}
	if k.waits, err = Retry(ctx, func(ctx context.Context) (*durable.Waits, error) { return durable.Open(ctx, c.db, cfg) }); err != nil {
		return nil, err
	}
	one := durable.Kind{Matcher: matchers.Header(stepHeader, matchers.Arg("@this")), OnTimeout: k.onTimeout, OnLate: onLate}
	two := one
	one.Topics, one.OnReplies = []string{c.Orders}, k.onReplies
	two.OnReply = func(ctx context.Context, tx *sql.Tx, r durable.Reply) error {
		return k.onReplies(ctx, tx, []durable.Reply{r})
	}
	k.oneTopic, k.twoTopic = k.waits.Define("confirmation", one), k.waits.Define("confirmation or cancellation", two)
	return k, nil
}

// WaitsConfig is the same for all who use the waits' tables.
func WaitsConfig(confirmations, cancellations string) durable.Config {
	return durable.Config{
		Group: GroupID(confirmations, history.Workers), Inbox: inboxConfig,
		Topics: map[string]await.Key{confirmations: await.ByKey(), cancellations: await.ByXPath("/Order/@Customer", nil)},
	}
}

func (c *client) runReplica(ctx context.Context) error {
	k, err := c.openKinds(ctx)
	if err != nil {
		return err
	}
	return k.waits.Run(ctx, c.broker)
}

func (k *kinds) of(id history.ID) *durable.Definition {
	if hasTwoTopics(id) {
		return k.twoTopic
	}
	return k.oneTopic
}

// start returns the note for the caller to write.
func (k *kinds) start(ctx context.Context, tx *sql.Tx, id history.ID, deadline time.Time) (history.Note, error) {
	n := newNote(id, history.Started, deadline)
	n.TwoTopics = hasTwoTopics(id)
	return n, k.of(id).Start(ctx, tx, durable.Wait{Key: id.Key(), Args: id.Step(), Deadline: deadline})
}

func (k *kinds) onReplies(ctx context.Context, tx *sql.Tx, replies []durable.Reply) error {
	ends := make([]history.Note, len(replies))
	for i, r := range replies {
		ends[i] = replyNote(r, history.Replied)
	}
	return k.end(ctx, tx, ends...)
}

func (k *kinds) onTimeout(ctx context.Context, tx *sql.Tx, w durable.Row) error {
	return k.end(ctx, tx, rowNote(w, history.TimedOut))
}

// end fails only after it has started the next waits and written, so that a missing rollback shows too.
func (k *kinds) end(ctx context.Context, tx *sql.Tx, ends ...history.Note) error {
	var starts []history.Note
	for _, end := range ends {
		if !hasNext(end.Wait) {
			continue
		}
		// After a backlog this deadline is past, and the reply is in the log already.
		start, err := k.start(ctx, tx, end.Wait+1, time.UnixMilli(end.Deadline).Add(WaitLife))
		if err != nil {
			return err
		}
		starts = append(starts, start)
	}
	if err := writeNotes(ctx, tx, append(starts, ends...)...); err != nil {
		return err
	}
	for _, end := range ends {
		if order := end.Wait.Order(); isTroubled(order) {
			if err := failOnPurpose(order, order/int64(scripts), queryRowIn(ctx, tx)); err != nil {
				return err
			}
		}
	}
	return nil
}

func onLate(ctx context.Context, tx *sql.Tx, r durable.Reply, ended durable.Outcome) error {
	n := replyNote(r, history.Late)
	n.Ended = history.Change(ended.String())
	return writeNotes(ctx, tx, n)
}

func newNote(id history.ID, change history.Change, deadline time.Time) history.Note {
	return history.Note{Wait: id, Change: change, At: time.Now().UnixMilli(), Deadline: deadline.UnixMilli()}
}

func rowNote(w durable.Row, change history.Change) history.Note {
	var step int
	_ = json.Unmarshal(w.Args, &step) // no wait has step 0, so the checker finds it
	return newNote(history.WaitID(history.OrderOf(w.Key), step), change, w.Deadline)
}

func replyNote(r durable.Reply, change history.Change) history.Note {
	n := rowNote(r.Wait, change)
	for _, e := range history.Entries(r.Message) {
		n.Reply = e.ID
	}
	return n
}

func writeNotes(ctx context.Context, tx *sql.Tx, notes ...history.Note) error {
	encoded, err := json.Marshal(notes)
	if err == nil {
		_, err = tx.ExecContext(ctx, "INSERT INTO notes SELECT * FROM json_populate_recordset(NULL::notes, $1)", string(encoded))
	}
	return err
}
