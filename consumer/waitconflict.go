package consumer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/checkpoint"
	"github.com/waybill-go/waybill/internal/discovery"
)

// standbyCheckInterval is how often a wait without partitions checks the group for a different
// wait. It has no offset metadata to write itself into, so the other wait can't detect it.
const standbyCheckInterval = time.Second

// ensureRegistered reports whether the wait may read its partitions, and calls registerWait
// whenever the assignment has changed. It is false before the first assignment and during an outage.
func (c *Consumer) ensureRegistered(ctx context.Context, spec *waitSpec) (bool, error) {
	if c.cfg.Group == "" {
		return true, nil
	}
	g, owned := &c.waitGuard, c.committer.live()
	if !c.assigned && len(owned) == 0 {
		return false, nil
	}
	recheck := g.registered == nil || len(owned) == 0 && time.Since(g.registeredAt) > standbyCheckInterval
	if !recheck && len(owned) == len(g.registered) && !slices.ContainsFunc(g.registered, (*partitionState).revoked) {
		return true, nil
	}
	bounded, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	hasOtherMembers := c.sub.Group != "" && !c.ownsAll(owned)
	switch err := c.registerWait(bounded, spec, owned, hasOtherMembers); {
	case err == nil:
		g.registered, g.registeredAt = append([]*partitionState{}, owned...), time.Now()
		return true, nil
	case errors.Is(err, ErrOtherWait) && hasOtherMembers && !c.assigned:
		return false, nil // the other member may have crashed, and the rebalance may bring us its partitions
	case isTransient(err) && ctx.Err() == nil:
		c.monitor.RecordError(err)
		return false, nil
	default:
		return false, err
	}
}

// registerWait commits the wait to the metadata of its own partitions, and only then checks that
// of the other members. So if two different waits start together, at least one sees the other.
func (c *Consumer) registerWait(ctx context.Context, spec *waitSpec, owned []*partitionState, hasOtherMembers bool) error {
	own := map[broker.Partition]bool{}
	for _, ps := range owned {
		if err := c.checkConflict(ctx, spec, parseMetadata(ps.lease.Note()), hasOtherMembers); err != nil {
			return err
		}
		own[ps.lease.Partition] = true
	}
	c.waitGuard.mu.Lock()
	for _, ps := range owned {
		ps.editMetadata(c.waitGuard.writeMetadata)
	}
	c.waitGuard.mu.Unlock()
	if err := c.committer.commit(ctx); err != nil || !hasOtherMembers {
		return err
	}
	stored, err := checkpoint.Read(ctx, c.broker, c.cfg.Group, c.bounds.topics()...)
	for p, text := range stored.Notes {
		if err == nil && !own[p] && discovery.Covers(c.sub, p) {
			err = c.checkConflict(ctx, spec, parseMetadata(text), hasOtherMembers)
		}
	}
	return err
}

// checkConflict returns ErrOtherWait if meta belongs to a different wait. A wait that doesn't
// own the group counts only while there are other members, since it may have crashed.
func (c *Consumer) checkConflict(ctx context.Context, spec *waitSpec, meta offsetMetadata, hasOtherMembers bool) error {
	g, same := &c.waitGuard, spec.hasIDs(meta.matcherID, meta.argsID)
	verified := spec.idsSuffice() || meta.sampleMatch == g.verifiedSample
	switch {
	case !same || verified:
	case strings.HasPrefix(meta.sampleMatch, noncePrefix):
		same = meta.sampleMatch == g.nonce
		if !same && hasOtherMembers {
			return fmt.Errorf("%w: it has some partitions of group %q, and closures can't be told apart before a match; "+
				"if they are the same wait, use a named function or arguments; %s", ErrOtherWait, c.cfg.Group, hubAdvice)
		}
	case meta.sampleMatch != "":
		// If the sample has been deleted, the wait is let in, but doesn't inherit the group.
		m, err := c.readSample(ctx, meta.sampleMatch)
		if m != nil && err == nil {
			same, err = spec.matches(ctx, *m)
		}
		if err != nil {
			return err
		}
		verified = m != nil && same
		if verified {
			g.verifiedSample = meta.sampleMatch
		}
	}
	switch {
	case same: // an earlier run of this wait, or another member running it
		g.mu.Lock()
		defer g.mu.Unlock()
		g.ownsGroup = g.ownsGroup || meta.ownsGroup && verified
		if meta.firstRunAt > 0 && meta.firstRunAt < g.firstRunAt.UnixMilli() {
			g.firstRunAt = time.UnixMilli(meta.firstRunAt)
		}
	case meta.ownsGroup && meta.argsID == spec.argsID:
		return fmt.Errorf("%w: group %q was moved by another matcher; if this is a new version of it, "+
			"or a closure whose verdicts change, set ReplaceMatcher; %s", ErrOtherWait, c.cfg.Group, hubAdvice)
	case meta.ownsGroup:
		return fmt.Errorf("%w: group %q was moved by a wait with other arguments; %s", ErrOtherWait, c.cfg.Group, hubAdvice)
	case hasOtherMembers && meta.matcherID != "" && !meta.stopped:
		return fmt.Errorf("%w: it has some partitions of group %q; %s", ErrOtherWait, c.cfg.Group, hubAdvice)
	}
	return nil
}

// checkOtherMembersWaiting is called before a wait times out. It returns ErrOtherWait if a
// member that isn't running this wait has a partition with messages, since the match may be there.
func (c *Consumer) checkOtherMembersWaiting(ctx context.Context) error {
	owned := c.committer.live()
	if c.ownsAll(owned) {
		return nil
	}
	stored, err := checkpoint.Read(ctx, c.broker, c.cfg.Group, c.bounds.topics()...)
	if err != nil {
		return err
	}
	others := maps.Clone(c.bounds)
	for _, ps := range owned {
		delete(others, ps.lease.Partition)
	}
	for p, ends := range others {
		meta := parseMetadata(stored.Notes[p])
		waiting := !meta.stopped && c.waitGuard.spec.hasIDs(meta.matcherID, meta.argsID)
		if !waiting && ends.First < ends.End+ends.Held {
			return fmt.Errorf("%w: %s is with a member of group %q that isn't running this wait; %s", ErrOtherWait, p, c.cfg.Group, hubAdvice)
		}
	}
	return nil
}
