package consumer

import (
	"context"
	"maps"
	"slices"

	"github.com/waybill-go/waybill/broker"
)

// assignmentComplete reports whether owned is what this consumer has to read for now. An
// empty assignment doesn't count if it may be older than a topic that has just been created.
func (c *Consumer) assignmentComplete(owned []*partitionState) bool {
	if c.sub.Group == "" {
		return c.assigned && c.ownsAll(owned)
	}
	return c.assigned && (len(owned) > 0 || len(c.newPartitions) == 0)
}

// ownsAll reports whether owned has every subscribed partition.
func (c *Consumer) ownsAll(owned []*partitionState) bool {
	count := 0
	for _, ps := range owned {
		if _, exists := c.bounds[ps.lease.Partition]; exists {
			count++
		}
	}
	return count == len(c.bounds)
}

// noteNewPartitions updates c.newPartitions, before bounds replaces c.bounds. The first
// assignment covers the partitions that existed before the consumer joined its group.
func (c *Consumer) noteNewPartitions(bounds partitionBounds) {
	if c.sub.Group == "" || c.fetcher == nil {
		return
	}
	for p := range bounds {
		if _, known := c.bounds[p]; !known {
			c.newPartitions[p] = true
		}
	}
	maps.DeleteFunc(c.newPartitions, func(p broker.Partition, _ bool) bool {
		_, exists := bounds[p]
		return !exists
	})
}

// checkNewPartitions drops those of c.newPartitions that have an owner by now. If the
// Reader can't ask its group, its Fetched.Assigned has to be believed.
func (c *Consumer) checkNewPartitions(ctx context.Context) {
	if len(c.newPartitions) == 0 {
		return
	}
	for _, ps := range c.committer.live() {
		delete(c.newPartitions, ps.lease.Partition)
	}
	if member, able := broker.As[broker.GroupMember](c.fetcher.Reader); able && len(c.newPartitions) > 0 {
		ctx, cancel := context.WithTimeout(ctx, responseTimeout)
		defer cancel()
		switch theirs, err := member.AssignedToOthers(ctx, slices.Collect(maps.Keys(c.newPartitions))); {
		case err == nil && !theirs, ctx.Err() != nil, isTransient(err):
			return // the next check asks again
		case err != nil:
			c.cfg.Logger.Debug("can't ask the group about new partitions", "group", c.sub.Group, "error", err)
		}
	}
	clear(c.newPartitions)
}
