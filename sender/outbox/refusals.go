package outbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/sqlstore"
)

// A targetSend sends one target's share of a batch, for sendBatch. When the broker refuses
// something, it finds out which row is the cause, parks that one, and sends the others.
type targetSend struct {
	term   *leaderTerm
	target *activeTarget
	// stoppedKeys has the ordering keys for which a row of this batch wasn't sent.
	// Their later rows must not be sent either.
	stoppedKeys map[int64]bool
}

func (s *targetSend) run(ctx context.Context, rows []*row) error {
	if err := s.checkTopics(ctx, rows); err != nil {
		return err
	}
	// The broker has connected by now, so it knows its cluster and whether it has transactions.
	if err := s.term.checkTarget(s.target.Target); err != nil {
		return err
	}
	// A row that already has an error is parked only if it is the first of its ordering key.
	// Otherwise it waits for the next batch, by when the rows before it are sent.
	var toSend, toPark []*row
	hasRowToSend, hasBadRow := map[int64]bool{}, map[int64]bool{}
	for _, r := range rows {
		switch key := r.orderingKey; {
		case hasBadRow[key]:
		case r.err == nil:
			toSend, hasRowToSend[key] = append(toSend, r), true
		case hasRowToSend[key]:
			hasBadRow[key] = true
		default:
			toPark, hasBadRow[key] = append(toPark, r), true
		}
	}
	if err := s.sendOrBisect(ctx, toSend); err != nil {
		return err
	}
	if err := s.park(ctx, toPark); err != nil {
		return err
	}
	maps.Copy(s.stoppedKeys, hasBadRow)
	return nil
}

// checkTopics sets err in each row whose topic or partition is missing or forbidden.
// That is quicker than a send that fails, and costs the batch no rollback.
func (s *targetSend) checkTopics(ctx context.Context, rows []*row) error {
	refusals, counts := map[string]error{}, s.target.partitionCounts
	for _, r := range rows {
		topic, partition := r.message.Topic, *cmp.Or(r.route.Partition, new(int32))
		if r.err != nil || partition < counts[topic] {
			continue
		}
		if _, asked := refusals[topic]; !asked {
			refusal, err := s.refreshPartitionCount(ctx, topic)
			if err != nil {
				return err
			}
			refusals[topic] = refusal
		}
		r.err = refusals[topic]
		if r.err == nil && partition >= counts[topic] {
			r.err = fmt.Errorf("%w: %d, as topic %q has %d", broker.ErrUnknownPartition, partition, topic, counts[topic])
		}
	}
	return nil
}

// refreshPartitionCount asks the broker about a topic. refusal is a reason to park the
// topic's rows, and err is an outage.
func (s *targetSend) refreshPartitionCount(ctx context.Context, topic string) (refusal, err error) {
	ctx, cancel := context.WithTimeout(ctx, operationTimeout)
	defer cancel()
	bounds, err := s.target.Broker.Bounds(ctx, topic)
	if isRefusal(err) { // as in parkOrRetry, only a second refusal counts
		if err := s.ruleOutOutage(ctx, err); err != nil {
			return nil, err
		}
		bounds, err = s.target.Broker.Bounds(ctx, topic)
	}
	s.target.partitionCounts[topic] = int32(len(bounds))
	switch {
	case isRefusal(err):
		return err, s.ruleOutOutage(ctx, err)
	case err == nil && len(bounds) == 0:
		return fmt.Errorf("%w: %q", broker.ErrUnknownTopic, topic), nil
	}
	return nil, err
}

// sendOrBisect sends rows, and after a refusal ever smaller parts of them. A broker fails
// a whole request because of one message, so only a row that fails alone is known to be bad.
func (s *targetSend) sendOrBisect(ctx context.Context, rows []*row) error {
	_, rows = split(rows, func(r *row) bool { return s.stoppedKeys[r.orderingKey] })
	if len(rows) == 0 {
		return nil
	}
	for _, r := range rows {
		r.err = nil
	}
	began := time.Now()
	err := s.target.publisher.publish(ctx, rows)
	s.reportAttempt(began, rows, err)
	if err != nil {
		return err
	}
	_, unsent := split(rows, func(r *row) bool { return r.sent })
	first := slices.IndexFunc(unsent, func(r *row) bool { return isRefusal(r.err) })
	if first < 0 {
		for _, r := range unsent {
			s.stoppedKeys[r.orderingKey] = true
		}
		return firstError(unsent)
	}

	cause, topic := unsent[first].err, unsent[first].message.Topic
	sameTopic, otherTopics := split(unsent, func(r *row) bool { return r.message.Topic == topic })
	if !isAny(cause, broker.ErrTooLarge, broker.ErrAuth) { // the topic may refuse old messages
		changed := clearInsertTimes(sameTopic)
		if changed {
			return s.sendOrBisect(ctx, unsent)
		}
	}
	var parts [][]*row
	switch oneTopic := !slices.ContainsFunc(rows, func(r *row) bool { return r.message.Topic != topic }); {
	case len(rows) == 1, oneTopic && errors.Is(cause, broker.ErrAuth): // an access rule covers a whole topic
		return s.parkOrRetry(ctx, unsent, cause)
	case !oneTopic:
		parts = [][]*row{otherTopics, sameTopic}
	default:
		rest := unsent[first+1:]
		parts = [][]*row{unsent[:first], unsent[first : first+1], rest[:len(rest)/2], rest[len(rest)/2:]}
	}
	for _, part := range parts {
		if err := s.sendOrBisect(ctx, part); err != nil {
			return err
		}
	}
	return nil
}

// clearInsertTimes lets the broker give rows of version 1 their time, and reports whether that changes any.
func clearInsertTimes(rows []*row) (changed bool) {
	for _, r := range rows {
		if r.hasInsertTime {
			r.message.Time, r.hasInsertTime, changed = time.Time{}, false, true
		}
	}
	return changed
}

// parkOrRetry parks rows at their second refusal. The first may have been the end of an
// outage, such as a login that failed a moment before ruleOutOutage's succeeded.
func (s *targetSend) parkOrRetry(ctx context.Context, rows []*row, cause error) error {
	if err := s.ruleOutOutage(ctx, cause); err != nil {
		return err
	}
	certain := rows[0].refusedAlone || errors.Is(cause, broker.ErrTooLarge)
	for _, r := range rows {
		r.err, r.refusedAlone = cause, true
	}
	if certain {
		return s.park(ctx, rows)
	}
	return s.sendOrBisect(ctx, rows)
}

// isRefusal reports whether trying again is unlikely to help. Whether a topic or a
// partition is missing is left to checkTopics, as a producer's metadata can be stale.
func isRefusal(err error) bool {
	return err != nil && !isAny(err,
		broker.ErrOutcomeUnknown, broker.ErrUnavailable, broker.ErrClosed, broker.ErrFenced, broker.ErrTxTimeout,
		broker.ErrUnknownTopic, broker.ErrUnknownPartition, context.Canceled, context.DeadlineExceeded)
}

// ruleOutOutage returns nil if the broker answers other requests. If it doesn't, the
// refusal is an outage, such as an expired password, and no row is the cause.
func (s *targetSend) ruleOutOutage(ctx context.Context, refusal error) error {
	if errors.Is(refusal, broker.ErrTooLarge) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, operationTimeout)
	defer cancel()
	lister, ok := broker.As[broker.TopicLister](s.target.Broker)
	switch {
	case ok:
		if _, err := lister.Topics(ctx); err != nil {
			return errors.Join(refusal, err)
		}
	case errors.Is(refusal, broker.ErrAuth):
		return refusal
	}
	return s.target.publisher.connect(ctx)
}

// park parks the first row of each ordering key, with its err as the reason. The next batch holds the others.
func (s *targetSend) park(ctx context.Context, rows []*row) error {
	byReason := map[string][]*row{}
	for _, r := range rows {
		if !s.stoppedKeys[r.orderingKey] {
			s.stoppedKeys[r.orderingKey] = true
			reason := sqlstore.ToValidText(r.err.Error())
			byReason[reason] = append(byReason[reason], r)
		}
	}
	t := s.term
	for reason, rows := range byReason {
		err := t.writeAsLeader(ctx, "park rows", func(tx sqlstore.Tx) error { return t.queue.Park(tx, idsOf(rows), reason) })
		if err != nil {
			return err
		}
		t.Logger.Error("outbox rows parked", "rows", len(rows), "first", rows[0].id,
			"destination", rows[0].destination, "topic", rows[0].message.Topic, "reason", reason)
		for _, r := range rows {
			if t.OnParked != nil {
				t.OnParked(Row{ID: r.id, Destination: r.destination, Message: r.message, Route: r.route, Reason: reason})
			}
		}
	}
	return nil
}
