package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/checkpoint"
	"github.com/waybill-go/waybill/internal/discovery"
	"github.com/waybill-go/waybill/internal/wait"
)

// groupStart is what Open has learned about the group, to be stored in each partition's
// offset metadata. It doesn't change after Open.
type groupStart struct {
	openedAt       int64  // the group's first Open, in Unix milliseconds
	subscriptionID string // set if every subscribed partition has a stored offset
	// storedMetadata is for Config.Partition. The group isn't joined then, so leases come without it.
	storedMetadata map[broker.Partition]string
}

// fillMetadata adds what Open has learned to a partition's metadata.
func (s *groupStart) fillMetadata(p broker.Partition, meta *offsetMetadata) {
	if *meta == (offsetMetadata{}) {
		*meta = parseMetadata(s.storedMetadata[p])
	}
	meta.groupOpenedAt, meta.subscriptionID = cmp.Or(meta.groupOpenedAt, s.openedAt), cmp.Or(s.subscriptionID, meta.subscriptionID)
}

// resolveStart puts a start position for each partition in c.sub. If that were left to the
// first fetch, Latest would skip the messages sent between Open and that fetch.
func (c *Consumer) resolveStart(ctx context.Context, bounds partitionBounds) error {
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

// positionsAt returns where from lies in each of the partitions.
func (c *Consumer) positionsAt(ctx context.Context, from Start, bounds partitionBounds) (broker.Positions, error) {
	offsets, err := from.resolve(ctx, c.broker, bounds)
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(offsets, func(p broker.Partition, _ int64) bool { _, wanted := bounds[p]; return !wanted })
	return checkpoint.Within(ctx, c.broker, bounds, offsets)
}

// resolveGroupStart is resolveStart for a group. Partitions start at their stored offset, and
// the others as startWithoutOffset says. With Latest, those starts are committed at once.
func (c *Consumer) resolveGroupStart(ctx context.Context, bounds partitionBounds) (err error) {
	latest, member := c.cfg.Reset == Latest, c.sub.Group != ""
	if latest && len(bounds) == 0 && c.cfg.Commit != None {
		return fmt.Errorf("%w: with reset latest, a group needs one to store its start in; create the topic first, or use earliest", broker.ErrUnknownTopic)
	}
	if !latest && member && c.cfg.Commit == None {
		// This member never commits, so each rebalance takes it back to its start. With a fixed
		// start, messages that it has read and retention has since deleted would look like a gap.
		return nil
	}
	var stored broker.Checkpoint
	// A member gets its stored offsets when it joins. It needs them now only to tell which
	// partitions are new, and with Earliest that matters only if messages have been deleted.
	trimmed := slices.ContainsFunc(slices.Collect(maps.Values(bounds)), func(b broker.Bounds) bool { return b.First > 0 })
	if latest || !member || trimmed {
		if stored, err = checkpoint.Read(ctx, c.broker, c.cfg.Group, bounds.topics()...); err != nil {
			return err
		}
	}
	c.groupStart.openedAt = time.Now().UnixMilli()
	if !member {
		c.groupStart.storedMetadata = stored.Notes
	}
	unstored := maps.Clone(bounds)
	maps.DeleteFunc(unstored, func(p broker.Partition, _ broker.Bounds) bool { _, has := stored.Positions[p]; return has })
	if len(unstored) == 0 && len(bounds) > 0 {
		c.groupStart.subscriptionID = c.subscriptionID()
	}
	from := c.startWithoutOffset(stored)
	starts, err := c.positionsAt(ctx, from, unstored)
	if err == nil && latest && c.cfg.Commit != None {
		c.groupStart.subscriptionID = c.subscriptionID()
		err = c.saveStart(ctx, starts, stored)
		if errors.Is(err, errStartTaken) {
			return c.resolveGroupStart(ctx, bounds)
		}
		if errors.Is(err, broker.ErrGroupActive) {
			// The group has members but no offsets, as when its topic was just recreated. They are
			// about to commit starts that are earlier than ours, and ours would skip messages.
			if len(stored.Positions) == 0 && c.waitForStoredOffsets(ctx, bounds) {
				return c.resolveGroupStart(ctx, bounds)
			}
			c.groupStart.subscriptionID, err = "", ctx.Err() // commit each partition's start when it is assigned
		}
	}
	if err != nil {
		return err
	}
	maps.Copy(starts, stored.Positions)
	checkpoint.StartAt(&c.sub, starts)
	return nil
}

// startWithoutOffset returns where partitions start that have no stored offset. They aren't
// always new: other clients store no offset for a partition that they have read nothing from.
func (c *Consumer) startWithoutOffset(stored broker.Checkpoint) Start {
	subscriptionID, complete, opened := c.subscriptionID(), false, false
	for _, text := range stored.Notes {
		meta := parseMetadata(text)
		complete = complete || meta.subscriptionID == subscriptionID
		if meta.groupOpenedAt > 0 {
			c.groupStart.openedAt, opened = min(c.groupStart.openedAt, meta.groupOpenedAt), true
		}
	}
	switch _, keepsMetadata := broker.As[broker.Locator](c.broker); {
	case complete: // they were added later, so read all their messages, whatever the timestamps
		return fromBounds(func(broker.Bounds) int64 { return 0 })
	case c.cfg.Reset == Earliest, !keepsMetadata && len(stored.Positions) > 0:
		return FromFirst()
	case opened:
		return FromTime(time.UnixMilli(c.groupStart.openedAt))
	}
	return fromEnd
}

// subscriptionID is a digest of the topics, pattern and partition that are subscribed to.
func (c *Consumer) subscriptionID() string {
	topics := slices.Compact(slices.Sorted(slices.Values(c.cfg.Topics)))
	return digest(fmt.Sprint(topics, c.cfg.Pattern, *cmp.Or(c.cfg.Partition, new(int32(-1)))))
}

// saveStart commits Latest's start offsets, so that every member and every later run uses the same.
func (c *Consumer) saveStart(ctx context.Context, positions broker.Positions, stored broker.Checkpoint) error {
	starts := broker.Checkpoint{Positions: positions, Notes: map[broker.Partition]string{}}
	for p := range positions {
		meta := parseMetadata(stored.Notes[p])
		c.groupStart.fillMetadata(p, &meta)
		starts.Notes[p] = meta.String()
	}
	b, ok := broker.As[startCommitter](c.broker)
	if !ok {
		return checkpoint.Commit(ctx, c.broker, c.cfg.Group, starts)
	}
	if saved, err := b.CommitStart(ctx, c.cfg.Group, starts); saved || err != nil {
		return err
	}
	return errStartTaken
}

// renewOffsets has the last commit store every offset again, if being a member doesn't keep them from expiring.
// A job that finds nothing new would otherwise lose them, and start over.
func (c *Consumer) renewOffsets() {
	if r, ok := broker.As[interface{ OffsetsExpireByCommit() bool }](c.fetcher.Reader); ok && r.OffsetsExpireByCommit() {
		for _, ps := range c.committer.live() {
			ps.forceCommit()
		}
	}
}

// checkStart is for a consumer that is closing. It looks at the topics beside the last commit, since Close may
// have little time. Call restore once the consumer has left its group.
func (c *Consumer) checkStart(ctx context.Context) (restore func() error) {
	if c.cfg.Reset != Latest || c.cfg.Group == "" || c.cfg.Commit == None {
		return func() error { return nil }
	}
	currentBounds := sync.OnceValues(func() (map[broker.Partition]broker.Bounds, error) { return discovery.Bounds(ctx, c.broker, c.sub) })
	go currentBounds() //nolint:errcheck // restore gets the result
	return func() error {
		bounds, err := currentBounds()
		if err != nil {
			return fmt.Errorf("close: can't check for a recreated topic, whose messages the group's next run with reset latest would skip: %w", closeFailure(err))
		}
		if err := c.restoreStart(ctx, bounds); err != nil {
			return startLost(closeFailure(err))
		}
		return nil
	}
}

// restoreStart stores the group's start again, if the server has forgotten the group along with a topic that
// was recreated since Open. Otherwise Latest would next skip the new topic's messages.
func (c *Consumer) restoreStart(ctx context.Context, bounds partitionBounds) error {
	starts := broker.Positions{}
	for p, b := range bounds {
		if opened, known := c.sub.Logs[p]; !known || checkpoint.Remade(opened, b.Log) {
			starts[p] = broker.Position{Log: b.Log}
		}
	}
	if len(starts) == 0 {
		return nil
	}
	stored, err := checkpoint.Read(ctx, c.broker, c.cfg.Group, bounds.topics()...)
	if err == nil && len(stored.Positions) == 0 {
		err = c.saveStart(ctx, starts, stored)
	}
	if errors.Is(err, broker.ErrGroupActive) || errors.Is(err, errStartTaken) {
		return nil // the other members store it
	}
	return err
}

// A startCommitter is a Broker that can commit a start without overwriting an offset.
type startCommitter interface {
	CommitStart(ctx context.Context, group string, start broker.Checkpoint) (stored bool, err error)
}

var errStartTaken = errors.New("another member has committed meanwhile")

// storedOffsetsTimeout is how long a running member may take to notice a new topic and commit its start.
const storedOffsetsTimeout = 10 * time.Second

// waitForStoredOffsets reports whether the group commits any offset within storedOffsetsTimeout.
func (c *Consumer) waitForStoredOffsets(ctx context.Context, bounds partitionBounds) bool {
	ctx, cancel := context.WithTimeout(ctx, storedOffsetsTimeout)
	defer cancel()
	for wait.Sleep(ctx, recheckInterval) == nil {
		if stored, _ := c.broker.Committed(ctx, c.cfg.Group, bounds.topics()...); len(stored) > 0 {
			return true
		}
	}
	return false
}

// startUnsaved reports whether, with Latest, an assigned partition has no stored offset yet.
// The next run would start at that partition's end again, and skip what came in between.
func (c *Consumer) startUnsaved() bool {
	return c.cfg.Reset == Latest && slices.ContainsFunc(c.committer.live(), func(ps *partitionState) bool { return !ps.hasStoredOffset.Load() })
}

func startLost(cause error) error {
	return fmt.Errorf("close: the group's start isn't stored, so its next run with reset latest skips what arrives before it: %w", cause)
}
