package outbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/wait"
)

// numberLife is how long a stored number is relied on to be there still. It is far below any retention of offsets.
const numberLife = 10 * time.Minute

// exact sends exactly once. It notes a batch's rows and number in the database, then
// commits the messages together with the number, as a group's offset. After a
// crash the offset is that number if they were stored, and the one before if not.
type exact struct {
	*turn
	Target
	id         string // of the transactions and the group
	transactor broker.Transactor
	producer   broker.TxProducer // nil until ready, and after a failure

	// The number that the broker holds, under which topic, and since when.
	stored int64
	topic  string
	since  time.Time
}

// ready takes the transactional id. A relay that has lost its turn can fence the
// rightful one here, but gets no further.
func (e *exact) ready(ctx context.Context) (err error) {
	if e.producer == nil {
		e.producer, err = e.fence(ctx, e.id)
	}
	return err
}

func (e *exact) fence(ctx context.Context, id string) (broker.TxProducer, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	producer, err := e.transactor.OpenTxProducer(ctx, id, patience)
	switch {
	case errors.Is(err, errors.ErrUnsupported):
		return nil, fmt.Errorf("%w: %w", ErrNoTransactions, err)
	case err != nil:
		return nil, fmt.Errorf("prepare to send exactly once: %w", err)
	}
	return producer, nil
}

// settle fences first, so that the batch's relay can't commit after the number is read.
func (e *exact) settle(ctx context.Context, n note) error {
	producer, err := e.fence(ctx, n.group)
	if err != nil {
		return err
	}
	briefly(ctx, producer.Close)
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	offsets, err := e.Broker.Committed(ctx, n.group, n.topic)
	if err != nil {
		return err
	}
	if found, kept := offsets[broker.Partition{Topic: n.topic}]; kept && (found == n.number || found == n.number-1) {
		return e.closeNote(ctx, n, found == n.number)
	}
	return e.doubt(ctx, n)
}

func (e *exact) send(ctx context.Context, rows []*row) error {
	if err := e.ready(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if time.Since(e.since) > numberLife {
		if err := e.startNumbers(ctx, rows); err != nil {
			return fmt.Errorf("store the batch number as an offset of group %q: %w", e.id, err)
		}
	}
	n := note{owner: e.Destinations[0], rows: idsOf(rows), number: e.stored + 1}
	err := e.produce(ctx, rows)
	if err == nil && firstError(rows) == nil {
		err = e.guarded(ctx, "note the batch", func(tx session) error {
			return tx.exec(e.sql.note, n.owner, n.rows, list(e.Destinations), n.number, e.id, e.topic)
		})
		if err == nil {
			return e.publish(ctx, rows, n)
		}
	}
	briefly(ctx, e.producer.Abort)
	e.hangUp(ctx)
	return err
}

// startNumbers stores a number with no batch, so that a missing one always means a
// loss. It is random, so that a restored or copied database can't take it for its own.
//
// Kafka keeps offsets only for a topic that exists and that we may read. Any will
// do, so one row's forbidden topic must not stop the others.
func (e *exact) startNumbers(ctx context.Context, rows []*row) (refusal error) {
	tried := map[string]bool{"": true}
	topics := topicsOf(rows)
	if i := slices.IndexFunc(e.notes, func(n note) bool { return n.owner == e.Destinations[0] }); i >= 0 {
		topics = append(topics, e.topic, e.notes[i].topic)
	}
	for _, topic := range topics {
		if tried[topic] {
			continue
		}
		if err := e.ready(ctx); err != nil {
			return err
		}
		if err := e.producer.Begin(); err != nil {
			return err
		}
		e.topic, tried[topic] = topic, true
		err := e.commit(ctx, rand.Int64N(1<<52))
		if !isAny(err, broker.ErrAuth, broker.ErrUnknownTopic) {
			return err
		}
		refusal = cmp.Or(refusal, fmt.Errorf("topic %q: %w", topic, err))
		e.hangUp(ctx)
	}
	return refusal
}

// produce begins a transaction, and waits for each row's answer.
func (e *exact) produce(ctx context.Context, rows []*row) error {
	if err := e.producer.Begin(); err != nil {
		return err
	}
	answers := make(chan answer, len(rows))
	for i, r := range rows {
		e.producer.Produce(&r.message, r.route, func(err error) { answers <- answer{i, err} })
	}
	for range rows {
		a, err := wait.For(ctx, answers)
		if err != nil {
			return fmt.Errorf("no answer from the broker: %w", err)
		}
		rows[a.index].err = a.err
	}
	return nil
}

// publish commits a batch that is noted. If the outcome is unknown, the next turn settles it.
func (e *exact) publish(ctx context.Context, rows []*row, n note) error {
	switch err := e.commit(ctx, n.number); broker.OutcomeOf(err) {
	case broker.Unknown:
		return err
	case broker.NotStored: // perhaps because the number's topic is gone, so don't leave this to settle
		return errors.Join(err, e.closeNote(ctx, n, false))
	}
	for _, r := range rows {
		r.sent = true
	}
	return e.closeNote(ctx, n, true)
}

func (e *exact) commit(ctx context.Context, number int64) error {
	began := time.Now()
	err := e.producer.Commit(ctx, broker.Consumed{Group: e.id, Offsets: broker.Offsets{{Topic: e.topic}: number}})
	if err == nil {
		e.stored, e.since = number, began
	}
	return err
}

func (e *exact) hangUp(ctx context.Context) {
	if e.producer != nil {
		briefly(ctx, e.producer.Close)
		e.producer = nil
	}
}
