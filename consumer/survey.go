package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/discovery"
)

// extents are the ends of the partitions that a consumer covers.
type extents map[broker.Partition]broker.Bounds

func (e extents) topics() (topics []string) {
	for p := range e {
		topics = append(topics, p.Topic)
	}
	slices.Sort(topics)
	return slices.Compact(topics)
}

// survey asks the broker for the partitions and their ends as they are now.
func (c *Consumer) survey(ctx context.Context) (extents, error) {
	tracks := c.committer.live() // before the ends, which a later one needn't be in
	found, err := discovery.Bounds(ctx, c.broker, c.sub)
	if err != nil {
		return nil, err
	}
	bounds := extents(found)
	for p := range bounds {
		if _, known := c.bounds[p]; !known && c.fetcher != nil {
			c.grown = time.Now()
		}
	}
	c.bounds = bounds
	missing := discovery.Missing(c.sub, bounds)
	if len(missing) > 0 && !slices.Equal(missing, c.missing) {
		c.cfg.Logger.Warn("waiting for topics that don't exist yet", "topics", missing)
	}
	c.missing = missing
	for _, t := range tracks {
		b, exists := bounds[t.lease.Partition]
		if t.deleted = !exists && t.lease.Log() != (broker.Log{}); !exists {
			continue // the backend will end the lease, and tell what was left unread
		}
		t.end, t.log, t.shrunk = b.End, b.Log, t.fetched > b.End+b.Held
		if t.fetched < b.First && t.taken == t.fetched && b.Log == (broker.Log{}) {
			t.fetched, t.taken = b.First, b.First // a backend that doesn't name its logs reports no gap
		}
	}
	return bounds, nil
}

// atEnd reports whether everything known to exist has been fetched.
func (c *Consumer) atEnd() bool {
	if len(c.bounds) == 0 {
		return true
	}
	tracks := c.committer.live()
	return c.hasShare(tracks) && !slices.ContainsFunc(tracks, func(t *track) bool { return t.fetched < t.end || t.outdated() })
}

// hasShare reports whether the tracks are all that this consumer will get for now.
func (c *Consumer) hasShare(tracks []*track) bool {
	if !c.assigned || c.sub.Group == "" && !c.holdsAll(tracks) {
		return false
	}
	// An empty share may date from before the group had anything to hand out.
	return len(tracks) > 0 || time.Since(c.grown) >= answerTimeout
}

// holdsAll reports whether there is a track for every partition.
func (c *Consumer) holdsAll(tracks []*track) bool {
	held := 0
	for _, t := range tracks {
		if _, exists := c.bounds[t.lease.Partition]; exists {
			held++
		}
	}
	return held == len(c.bounds)
}

// explain adds what may be the real reason for a call that ran out of time. A
// failure that will last gets none, as an outage in it would invite a retry.
func (c *Consumer) explain(err error) error {
	if !transient(err) && !errors.Is(err, context.Canceled) {
		return err
	}
	tracks := c.committer.all()
	missing := slices.DeleteFunc(slices.Clone(c.missing), func(topic string) bool {
		return slices.ContainsFunc(tracks, func(t *track) bool { return t.lease.Partition.Topic == topic })
	})
	switch {
	case len(missing) > 0:
		err = fmt.Errorf("%w: %w: %q", err, broker.ErrUnknownTopic, missing)
	case len(c.bounds) > 0 && !c.assigned && c.sub.Group != "":
		err = fmt.Errorf("%w: group %q hadn't assigned the partitions yet", err, c.sub.Group)
	}
	return c.fetcher.WrapOutage(err)
}
