package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/checkpoint"
	"github.com/waybill-go/waybill/internal/wait"
)

// start is what Open has found out about the group's beginning. It doesn't change afterwards.
type start struct {
	since int64                       // when the group first opened, in Unix milliseconds
	scope string                      // set once every partition of the subscription has a position
	notes map[broker.Partition]string // as stored, for leases that come without
}

// annotate adds to a partition's note what it lacks.
func (s *start) annotate(p broker.Partition, n *note) {
	if *n == (note{}) {
		*n = parseNote(s.notes[p])
	}
	n.since, n.scope = cmp.Or(n.since, s.since), cmp.Or(s.scope, n.scope)
}

// resolveStart turns the settings into positions, so that nothing sent after Open is skipped.
func (c *Consumer) resolveStart(ctx context.Context, bounds extents) error {
	from := c.cfg.From
	switch {
	case c.cfg.Group != "":
		return c.resolveGroupStart(ctx, bounds)
	case c.cfg.Reset == Latest:
		from = fromEnd
	case from == nil:
		from = FromFirst()
	}
	starts, err := c.positionsAt(ctx, from, bounds)
	checkpoint.StartAt(&c.sub, starts)
	return err
}

func (c *Consumer) positionsAt(ctx context.Context, from Start, bounds extents) (broker.Positions, error) {
	offsets, err := from.resolve(ctx, c.broker, bounds)
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(offsets, func(p broker.Partition, _ int64) bool { _, wanted := bounds[p]; return !wanted })
	return checkpoint.Within(ctx, c.broker, bounds, offsets)
}

func (c *Consumer) resolveGroupStart(ctx context.Context, bounds extents) (err error) {
	latest, member := c.cfg.Reset == Latest, c.sub.Group != ""
	if latest && len(bounds) == 0 && c.cfg.Commit != None {
		return fmt.Errorf("%w: with reset latest, a group needs one to store its start in; create the topic first, or use earliest", broker.ErrUnknownTopic)
	}
	if !latest && member && c.cfg.Commit == None {
		return nil // it keeps no position, so after a rebalance a start would make a gap of what it has read
	}
	var stored broker.Checkpoint
	// A member is told its stored positions when it joins. It needs them now only to tell which partitions are new.
	trimmed := slices.ContainsFunc(slices.Collect(maps.Values(bounds)), func(b broker.Bounds) bool { return b.First > 0 })
	if latest || !member || trimmed {
		if stored, err = checkpoint.Read(ctx, c.broker, c.cfg.Group, bounds.topics()...); err != nil {
			return err
		}
	}
	if c.start.since = time.Now().UnixMilli(); !member {
		c.start.notes = stored.Notes
	}
	unstored := maps.Clone(bounds)
	maps.DeleteFunc(unstored, func(p broker.Partition, _ broker.Bounds) bool { _, has := stored.Positions[p]; return has })
	if len(unstored) == 0 && len(bounds) > 0 {
		c.start.scope = c.scope()
	}
	from := c.unstoredStart(stored)
	starts, err := c.positionsAt(ctx, from, unstored)
	if err == nil && latest && c.cfg.Commit != None {
		err = c.saveStart(ctx, broker.Checkpoint{Positions: starts, Notes: map[broker.Partition]string{}}, stored)
		if errors.Is(err, broker.ErrGroupActive) {
			// A member that lost its positions with their topic is about to store new ones, which are older than ours.
			if len(stored.Positions) == 0 && c.awaitPositions(ctx, bounds) {
				return c.resolveGroupStart(ctx, bounds)
			}
			c.start.scope, err = "", ctx.Err() // each lease stores its own
		}
	}
	if err != nil {
		return err
	}
	maps.Copy(starts, stored.Positions)
	checkpoint.StartAt(&c.sub, starts)
	return nil
}

// unstoredStart returns where partitions begin that have no position. Those
// aren't always new: other clients store none where they have read nothing.
func (c *Consumer) unstoredStart(stored broker.Checkpoint) Start {
	scope, complete, opened := c.scope(), false, false
	for _, text := range stored.Notes {
		n := parseNote(text)
		if complete = complete || n.scope == scope; n.since > 0 {
			c.start.since, opened = min(c.start.since, n.since), true
		}
	}
	switch _, keepsNotes := broker.As[broker.Locator](c.broker); {
	case complete: // they came later, and all their messages count, whatever times those bear
		return fromBounds(func(broker.Bounds) int64 { return 0 })
	case c.cfg.Reset == Earliest, !keepsNotes && len(stored.Positions) > 0:
		return FromFirst()
	case opened:
		return FromTime(time.UnixMilli(c.start.since))
	}
	return fromEnd
}

// scope names the subscription.
func (c *Consumer) scope() string {
	return digest(fmt.Sprint(slices.Compact(slices.Sorted(slices.Values(c.cfg.Topics))), c.cfg.Pattern, *cmp.Or(c.cfg.Partition, new(int32(-1)))))
}

// saveStart stores Latest's positions at once, so that every member and every later run has the same.
func (c *Consumer) saveStart(ctx context.Context, starts, stored broker.Checkpoint) error {
	c.start.scope = c.scope()
	for p := range starts.Positions {
		n := parseNote(stored.Notes[p])
		c.start.annotate(p, &n)
		starts.Notes[p] = n.String()
	}
	return checkpoint.Commit(ctx, c.broker, c.cfg.Group, starts)
}

// restoreTimeout is how long a running member takes to notice a new topic and store its start.
const restoreTimeout = 10 * time.Second

// awaitPositions reports whether the group soon has some.
func (c *Consumer) awaitPositions(ctx context.Context, bounds extents) bool {
	ctx, cancel := context.WithTimeout(ctx, restoreTimeout)
	defer cancel()
	for wait.Sleep(ctx, retryPause) == nil {
		if stored, _ := c.broker.Committed(ctx, c.cfg.Group, bounds.topics()...); len(stored) > 0 {
			return true
		}
	}
	return false
}

// startUnsaved reports whether Latest has a partition on which the next run would start at the end again.
func (c *Consumer) startUnsaved() bool {
	return c.cfg.Reset == Latest && slices.ContainsFunc(c.committer.live(), func(t *track) bool { return !t.saved.Load() })
}
