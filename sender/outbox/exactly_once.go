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
	"github.com/waybill-go/waybill/internal/sqlstore"
	"github.com/waybill-go/waybill/internal/wait"
)

// maxNumberAge is how long the broker is trusted to keep a batch number. It is far below any retention of offsets.
const maxNumberAge = 10 * time.Minute

// exactlyOnce is the publisher that uses broker transactions. For each batch it:
//
//  1. produces the messages in a transaction,
//  2. saves a batchRecord, with the rows' ids and the next batch number, in the database,
//  3. commits the transaction together with that number, as a consumer group's offset,
//  4. deletes the rows and the record.
//
// After a crash between 2 and 4, the offset is the record's number if the messages
// were stored, and the number before it if they weren't.
type exactlyOnce struct {
	term       *leaderTerm
	target     Target
	id         string // the transactional id, and the group's name
	transactor broker.Transactor
	producer   broker.TxProducer // nil before connect, and after a failure

	// The batch number that the broker has, the topic whose offset it is, and when it was committed.
	number      int64
	numberTopic string
	numberTime  time.Time

	topicIDs map[string]string // by name, for placesOf
}

// connect takes the transactional id. A relay whose term is over can fence the
// real leader here, but its next write to the database fails.
func (p *exactlyOnce) connect(ctx context.Context) (err error) {
	if p.producer == nil {
		p.producer, err = p.openProducer(ctx, p.id)
	}
	return err
}

func (p *exactlyOnce) disconnect(ctx context.Context) {
	if p.producer != nil {
		cleanUp(ctx, p.producer.Close)
		p.producer = nil
	}
}

// openProducer fences any earlier producer with this transactional id.
func (p *exactlyOnce) openProducer(ctx context.Context, id string) (broker.TxProducer, error) {
	ctx, cancel := context.WithTimeout(ctx, operationTimeout)
	defer cancel()
	producer, err := p.transactor.OpenTxProducer(ctx, id, operationTimeout)
	switch {
	case errors.Is(err, errors.ErrUnsupported):
		return nil, fmt.Errorf("%w: %w", ErrNoTransactions, err)
	case err != nil:
		return nil, fmt.Errorf("prepare to send exactly once: %w", err)
	}
	return producer, nil
}

// recoverBatch fences first, so that the batch's relay can't commit after the number is read.
func (p *exactlyOnce) recoverBatch(ctx context.Context, record batchRecord) error {
	producer, err := p.openProducer(ctx, record.group)
	if err != nil {
		return err
	}
	cleanUp(ctx, producer.Close)
	ctx, cancel := context.WithTimeout(ctx, operationTimeout)
	defer cancel()
	offsets, err := p.target.Broker.Committed(ctx, record.group, record.topic)
	if err != nil {
		return err
	}
	number, found := offsets[broker.Partition{Topic: record.topic}]
	if found && (number == record.number || number == record.number-1) {
		return p.term.finishBatch(ctx, record, number == record.number)
	}
	return p.term.markInDoubt(ctx, record)
}

func (p *exactlyOnce) publish(ctx context.Context, rows []*row) error {
	if err := p.connect(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, operationTimeout)
	defer cancel()
	if time.Since(p.numberTime) > maxNumberAge {
		if err := p.commitFirstNumber(ctx, rows); err != nil {
			return fmt.Errorf("store the batch number as an offset of group %q: %w", p.id, err)
		}
	}
	record := batchRecord{
		owner: p.target.Destinations[0], destinations: p.target.Destinations,
		rowIDs: idsOf(rows), number: p.number + 1, group: p.id, topic: p.numberTopic,
	}
	err := p.produce(ctx, rows)
	if err == nil && firstError(rows) == nil {
		record.places = p.placesOf(ctx, rows)
		err = p.term.writeAsLeader(ctx, "record the batch", func(tx sqlstore.Tx) error { return p.term.batches.save(tx, record) })
		if err == nil {
			return p.commitBatch(ctx, rows, record)
		}
	}
	cleanUp(ctx, p.producer.Abort)
	p.disconnect(ctx)
	return err
}

// commitFirstNumber commits a number with no batch, so that a missing number always means
// that the broker lost it. It is random, so that a restored or copied database can't take
// it for its own.
//
// Kafka keeps offsets only for a topic that exists and that we may read. Any such topic
// will do, so one row's forbidden topic must not stop the others.
func (p *exactlyOnce) commitFirstNumber(ctx context.Context, rows []*row) (refusal error) {
	var topics []string
	for _, r := range rows {
		topics = append(topics, r.message.Topic)
	}
	records := p.term.batchRecords
	if i := slices.IndexFunc(records, func(r batchRecord) bool { return r.owner == p.target.Destinations[0] }); i >= 0 {
		topics = append(topics, p.numberTopic, records[i].topic)
	}
	tried := map[string]bool{"": true}
	for _, topic := range topics {
		if tried[topic] {
			continue
		}
		if err := p.connect(ctx); err != nil {
			return err
		}
		if err := p.producer.Begin(); err != nil {
			return err
		}
		p.numberTopic, tried[topic] = topic, true
		err := p.commit(ctx, rand.Int64N(1<<52))
		if !isAny(err, broker.ErrAuth, broker.ErrUnknownTopic) {
			return err
		}
		refusal = cmp.Or(refusal, fmt.Errorf("topic %q: %w", topic, err))
		p.disconnect(ctx)
	}
	return refusal
}

// produce begins a transaction, produces the rows, and sets each one's err.
func (p *exactlyOnce) produce(ctx context.Context, rows []*row) error {
	if err := p.producer.Begin(); err != nil {
		return err
	}
	results := make(chan produceResult, len(rows))
	for i, r := range rows {
		p.producer.Produce(&r.message, r.route, func(err error) { results <- produceResult{i, err} })
	}
	for range rows {
		result, err := wait.For(ctx, results)
		if err != nil {
			return fmt.Errorf("no answer from the broker: %w", err)
		}
		rows[result.index].err = result.err
	}
	return nil
}

// commitBatch commits a batch whose record is saved. If the outcome is unknown, the next term recovers it.
func (p *exactlyOnce) commitBatch(ctx context.Context, rows []*row, record batchRecord) error {
	err := p.commit(ctx, record.number)
	switch broker.OutcomeOf(err) {
	case broker.Unknown:
		return err
	case broker.NotStored: // the number's topic may be gone, and then recovery would find the batch in doubt
		return errors.Join(err, p.term.finishBatch(ctx, record, false))
	}
	for _, r := range rows {
		r.sent = true
	}
	return p.term.finishBatch(ctx, record, true)
}

// commit commits the open transaction, with number as the group's offset.
func (p *exactlyOnce) commit(ctx context.Context, number int64) error {
	began := time.Now()
	err := p.producer.Commit(ctx, broker.Consumed{Group: p.id, Offsets: broker.Offsets{{Topic: p.numberTopic}: number}})
	if err == nil {
		p.number, p.numberTime = number, began
	}
	return err
}
