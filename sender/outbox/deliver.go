package outbox

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/waybill-go/waybill/broker"
)

// A courier is one way to send rows.
type courier interface {
	// ready connects if need be, and hangUp undoes that.
	ready(ctx context.Context) error
	hangUp(ctx context.Context)
	// settle closes the note of a batch that an earlier turn left behind.
	settle(ctx context.Context, n note) error
	// send tries the rows once, and lets none overtake an earlier one in its lane.
	// It deletes those that are stored and sets their sent, and sets err in those that
	// failed. It may leave the ends of lanes untried. Its own error is for failures
	// that belong to no row.
	send(ctx context.Context, rows []*row) error
}

// An answer is the broker's for the row at an index.
type answer struct {
	index int
	err   error
}

// A delivery sends rows over one link, and parks those that are refused.
type delivery struct {
	*turn
	*link
	blocked map[int64]bool // the lanes in which a row of this batch stays behind
}

func (d *delivery) deliver(ctx context.Context, rows []*row) error {
	if err := d.screen(ctx, rows); err != nil {
		return err
	}
	if err := d.checkTarget(d.Target); err != nil { // the broker has connected by now
		return err
	}
	// A doomed row is parked once those before it in its lane are sent, which may take until the next batch.
	var sound, doomed []*row
	begun, ended := map[int64]bool{}, map[int64]bool{}
	for _, r := range rows {
		switch {
		case ended[r.lane]:
		case r.err == nil:
			sound, begun[r.lane] = append(sound, r), true
		case begun[r.lane]:
			ended[r.lane] = true
		default:
			doomed, ended[r.lane] = append(doomed, r), true
		}
	}
	if err := d.narrow(ctx, sound); err != nil {
		return err
	}
	if err := d.park(ctx, doomed); err != nil {
		return err
	}
	maps.Copy(d.blocked, ended)
	return nil
}

// screen gives an error to each row whose topic or partition is missing or out of
// reach for good. That is quicker than a send, and costs the batch no rollback.
func (d *delivery) screen(ctx context.Context, rows []*row) error {
	asked := map[string]error{}
	for _, r := range rows {
		topic, need := r.message.Topic, *cmp.Or(r.route.Partition, new(int32))
		if r.err != nil || need < d.partitions[topic] {
			continue
		}
		if _, done := asked[topic]; !done {
			refusal, err := d.lookUp(ctx, topic)
			if err != nil {
				return err
			}
			asked[topic] = refusal
		}
		if r.err = asked[topic]; r.err == nil && need >= d.partitions[topic] {
			r.err = fmt.Errorf("%w: %d, as topic %q has %d", broker.ErrUnknownPartition, need, topic, d.partitions[topic])
		}
	}
	return nil
}

func (d *delivery) lookUp(ctx context.Context, topic string) (refusal, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	bounds, err := d.Broker.Bounds(ctx, topic)
	if refused(err) { // as in blame, it counts only if it comes again
		if err := d.confirm(ctx, err); err != nil {
			return nil, err
		}
		bounds, err = d.Broker.Bounds(ctx, topic)
	}
	d.partitions[topic] = int32(len(bounds))
	switch {
	case refused(err):
		return err, d.confirm(ctx, err)
	case err == nil && len(bounds) == 0:
		return fmt.Errorf("%w: %q", broker.ErrUnknownTopic, topic), nil
	}
	return nil, err
}

// narrow sends rows, and after a refusal ever smaller parts of them. A broker fails
// whole requests for one message, so only a row that fails alone is to blame.
func (d *delivery) narrow(ctx context.Context, rows []*row) error {
	_, rows = split(rows, func(r *row) bool { return d.blocked[r.lane] })
	if len(rows) == 0 {
		return nil
	}
	for _, r := range rows {
		r.err = nil
	}
	if err := d.send(ctx, rows); err != nil {
		return err
	}
	_, left := split(rows, func(r *row) bool { return r.sent })
	first := slices.IndexFunc(left, func(r *row) bool { return refused(r.err) })
	if first < 0 {
		for _, r := range left {
			d.blocked[r.lane] = true
		}
		return firstError(left)
	}

	cause, topic := left[first].err, left[first].message.Topic
	suspects, others := split(left, func(r *row) bool { return r.message.Topic == topic })
	if !isAny(cause, broker.ErrTooLarge, broker.ErrAuth) && dropInsertTimes(suspects) { // the topic may take no old messages
		return d.narrow(ctx, left)
	}
	var parts [][]*row
	switch oneTopic := !slices.ContainsFunc(rows, func(r *row) bool { return r.message.Topic != topic }); {
	case len(rows) == 1, oneTopic && errors.Is(cause, broker.ErrAuth): // a right is to a whole topic
		return d.blame(ctx, left, cause)
	case !oneTopic:
		parts = [][]*row{others, suspects}
	default:
		rest := left[first+1:]
		parts = [][]*row{left[:first], left[first : first+1], rest[:len(rest)/2], rest[len(rest)/2:]}
	}
	for _, part := range parts {
		if err := d.narrow(ctx, part); err != nil {
			return err
		}
	}
	return nil
}

// blame parks rows at their second refusal. The first may be the end of an outage,
// such as a login that failed a moment before confirm's passed.
func (d *delivery) blame(ctx context.Context, rows []*row, cause error) error {
	if err := d.confirm(ctx, cause); err != nil {
		return err
	}
	certain := rows[0].blamed || errors.Is(cause, broker.ErrTooLarge)
	for _, r := range rows {
		r.err, r.blamed = cause, true
	}
	if certain {
		return d.park(ctx, rows)
	}
	return d.narrow(ctx, rows)
}

// refused reports whether trying again is unlikely to help. Whether a topic or a
// partition is missing is left to screen, as a producer's view can be stale.
func refused(err error) bool {
	return err != nil && !isAny(err,
		broker.ErrOutcomeUnknown, broker.ErrUnavailable, broker.ErrClosed, broker.ErrFenced, broker.ErrTxTimeout,
		broker.ErrUnknownTopic, broker.ErrUnknownPartition, context.Canceled, context.DeadlineExceeded)
}

// confirm returns nil if the broker serves us in other things. Otherwise the
// refusal is an outage, such as an expired password, and no row is to blame.
func (d *delivery) confirm(ctx context.Context, refusal error) error {
	if errors.Is(refusal, broker.ErrTooLarge) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	lister, ok := broker.As[broker.TopicLister](d.Broker)
	switch {
	case ok:
		if _, err := lister.Topics(ctx); err != nil {
			return errors.Join(refusal, err)
		}
	case errors.Is(refusal, broker.ErrAuth):
		return refusal
	}
	return d.ready(ctx)
}

// park parks the first of the rows in each lane, for its err. The next batch holds the others.
func (d *delivery) park(ctx context.Context, rows []*row) error {
	byReason := map[string][]*row{}
	for _, r := range rows {
		if !d.blocked[r.lane] {
			reason := asPlainText(r.err.Error())
			byReason[reason], d.blocked[r.lane] = append(byReason[reason], r), true
		}
	}
	for reason, rows := range byReason {
		if err := d.setAside(ctx, rows, sql.NullString{String: reason, Valid: true}); err != nil {
			return err
		}
		d.Logger.Error("outbox rows parked", "rows", len(rows), "first", rows[0].id,
			"destination", rows[0].destination, "topic", rows[0].message.Topic, "reason", reason)
		for _, r := range rows {
			if d.OnParked != nil {
				d.OnParked(Row{ID: r.id, Destination: r.destination, Message: r.message, Route: r.route, Reason: reason})
			}
		}
	}
	return nil
}
