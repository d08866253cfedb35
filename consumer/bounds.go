package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/discovery"
)

// partitionBounds has the first and end offsets of each subscribed partition.
type partitionBounds map[broker.Partition]broker.Bounds

func (b partitionBounds) topics() (topics []string) {
	for p := range b {
		topics = append(topics, p.Topic)
	}
	slices.Sort(topics)
	return slices.Compact(topics)
}

// refreshBounds asks the broker which partitions there are and where they end, and
// updates c.bounds and the state of each assigned partition.
func (c *Consumer) refreshBounds(ctx context.Context) (partitionBounds, error) {
	// List the leases first. A partition that is assigned during the request may be
	// missing from the answer, and would look deleted.
	owned := c.committer.live()
	found, err := discovery.Bounds(ctx, c.broker, c.sub)
	if err != nil {
		return nil, err
	}
	bounds := partitionBounds(found)
	c.noteNewPartitions(bounds)
	c.bounds = bounds
	missing := discovery.Missing(c.sub, bounds)
	if len(missing) > 0 && !slices.Equal(missing, c.missingTopics) {
		c.cfg.Logger.Warn("waiting for topics that don't exist yet", "topics", missing)
	}
	c.missingTopics = missing
	for _, ps := range owned {
		b, exists := bounds[ps.lease.Partition]
		ps.deleted = !exists && ps.lease.Log() != (broker.Log{})
		if !exists {
			continue // the backend will revoke the lease, and report what was left unread
		}
		ps.end, ps.log, ps.truncated = b.End, b.Log, ps.fetchedTo > b.End+b.Held
		if ps.fetchedTo < b.First && ps.deliveredTo == ps.fetchedTo && b.Log == (broker.Log{}) {
			// A backend without log ids reports no gaps, so move past the deleted offsets here.
			ps.fetchedTo, ps.deliveredTo = b.First, b.First
		}
	}
	c.checkNewPartitions(ctx)
	return bounds, nil
}

// atEnd reports whether everything known to exist has been fetched.
func (c *Consumer) atEnd() bool {
	if len(c.bounds) == 0 {
		return true
	}
	owned := c.committer.live()
	behind := func(ps *partitionState) bool { return ps.fetchedTo < ps.end || ps.logChanged() }
	return c.assignmentComplete(owned) && !slices.ContainsFunc(owned, behind)
}

// addTimeoutCause adds the likely cause to the error of a call that ran out of time: a
// missing topic, a group that is still forming, or an outage. A permanent error is left
// as it is, because wrapping ErrUnavailable in it would make callers retry.
func (c *Consumer) addTimeoutCause(err error) error {
	if !isTransient(err) && !errors.Is(err, context.Canceled) {
		return err
	}
	owned := c.committer.all()
	missing := slices.DeleteFunc(slices.Clone(c.missingTopics), func(topic string) bool {
		return slices.ContainsFunc(owned, func(ps *partitionState) bool { return ps.lease.Partition.Topic == topic })
	})
	switch {
	case len(missing) > 0:
		err = fmt.Errorf("%w: %w: %q", err, broker.ErrUnknownTopic, missing)
	case len(c.bounds) > 0 && !c.assigned && c.sub.Group != "":
		err = fmt.Errorf("%w: group %q hadn't assigned the partitions yet", err, c.sub.Group)
	}
	return c.fetcher.WrapOutage(err)
}
