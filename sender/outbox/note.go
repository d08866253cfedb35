package outbox

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

// ErrInDoubt ends a relay that can't tell whether a batch was published. It
// takes a crash during a commit, and then a broker that has lost the batch's
// number, as Kafka does after 7 days. Call Resolve to go on.
var ErrInDoubt = errors.New("a batch may or may not have been published")

// A note is the record of a batch that is being committed. It lies in the lock of
// its Target's first destination. Whoever takes any of its destinations settles it.
type note struct {
	owner        string
	destinations []string
	rows         string // a list of ids, or "" once the batch is settled
	number       int64
	group, topic string
	inDoubt      bool
}

func (o *Outbox) readNotes(tx session) (notes []note, err error) {
	var (
		n       note
		names   []byte
		damaged error
	)
	err = tx.each([]any{&n.owner, &n.rows, &names, &n.number, &n.group, &n.topic, &n.inDoubt}, func() {
		n.destinations = nil
		damaged = errors.Join(damaged, json.Unmarshal(names, &n.destinations))
		notes = append(notes, n)
	}, o.sql.notes)
	return notes, errors.Join(err, damaged)
}

// settleNotes finds out what became of the batches that earlier turns left behind.
func (t *turn) settleNotes(ctx context.Context) (err error) {
	for _, n := range t.notes {
		if l := t.settler(n); err == nil && n.rows != "" && l != nil {
			err = l.settle(ctx, n)
		}
	}
	return err
}

// settler returns nil for another relay's note. It prefers a link with transactions,
// since any other would send the batch again, and then one of the note's own.
func (t *turn) settler(n note) (own *link) {
	for i, name := range slices.Concat(n.destinations, t.names) {
		switch l := t.links[name]; {
		case i == len(n.destinations) && own == nil:
			return nil
		case l != nil && l.exactlyOnce():
			return l
		default:
			own = cmp.Or(own, l)
		}
	}
	return own
}

// closeNote forgets a batch, and deletes its rows if they were published.
func (t *turn) closeNote(ctx context.Context, n note, published bool) error {
	return t.guarded(ctx, "delete sent rows", func(tx session) error { return t.closeBatch(tx, n, published) })
}

func (o *Outbox) closeBatch(tx session, n note, published bool) error {
	if published {
		if err := tx.exec(o.sql.remove, n.rows); err != nil {
			return err
		}
	}
	return tx.exec(o.sql.forget, n.owner, n.number)
}

// doubt marks a batch whose number the broker doesn't have. The guard keeps a relay
// whose turn is over from taking its successor's numbers for a loss.
func (t *turn) doubt(ctx context.Context, n note) error {
	err := t.guarded(ctx, "mark the batch", func(tx session) error {
		return tx.update(errors.New("another relay has settled it"), t.sql.doubt, n.owner, n.number)
	})
	if err != nil {
		return err
	}
	return fmt.Errorf("%w: group %q has lost its number for topic %q; see whether the rows in batch_rows of %s for destination %q arrived, and call Resolve",
		ErrInDoubt, n.group, n.topic, t.sql.relaysName, n.owner)
}

// Resolve ends ErrInDoubt. If published is true the batch's rows are deleted,
// and otherwise the next relay sends them again. If several batches are in
// doubt, it changes nothing: use ResolveFor.
func (o *Outbox) Resolve(ctx context.Context, published bool) error {
	return o.resolve(ctx, published, func(note) bool { return true })
}

// ResolveFor is Resolve for the batch of the destination that ErrInDoubt has named.
func (o *Outbox) ResolveFor(ctx context.Context, destination string, published bool) error {
	return o.resolve(ctx, published, func(n note) bool { return n.owner == destination })
}

func (o *Outbox) resolve(ctx context.Context, published bool, meant func(note) bool) error {
	return o.failed("resolve", o.write(ctx, func(tx session) error {
		notes, err := o.readNotes(tx)
		notes = slices.DeleteFunc(notes, func(n note) bool { return !n.inDoubt || !meant(n) })
		switch {
		case err != nil:
			return err
		case len(notes) == 0:
			return errors.New("no batch is in doubt")
		case len(notes) > 1:
			return fmt.Errorf("the batches of %q and %q are both in doubt: use ResolveFor", notes[0].owner, notes[1].owner)
		}
		return o.closeBatch(tx, notes[0], published)
	}))
}
