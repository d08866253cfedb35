package pipe

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/discovery"
	"github.com/waybill-go/waybill/internal/fetcher"
	"github.com/waybill-go/waybill/internal/wait"
)

const (
	endCheckInterval = 5 * time.Millisecond
	// groupCheckInterval is how often the broker is asked about the other replicas' partitions.
	groupCheckInterval = 500 * time.Millisecond
)

// RunToEnd is Run that returns nil once the group has finished each partition up to where it ended at the
// call. That leaves out what lies behind another producer's open transaction. If ctx ends first, it returns ctx's error.
func (p *Pipe) RunToEnd(ctx context.Context) error {
	ends, err := p.bounds(ctx)
	if err != nil {
		return fmt.Errorf("pipe: %w", err)
	}
	running, stop := context.WithCancel(ctx)
	defer stop()
	reached := make(chan error, 1)
	go func() {
		reached <- p.waitForEnds(running, ends)
		stop()
	}()
	err = p.Run(running)
	stop()
	if cut := <-reached; err == nil && cut != nil {
		return fmt.Errorf("pipe: stopped before the end of the log: %w", cut)
	}
	return err
}

func (p *Pipe) bounds(ctx context.Context) (map[broker.Partition]broker.Bounds, error) {
	pattern, err := fetcher.CompilePattern(p.cfg.Consumer.Pattern)
	if err != nil {
		return nil, err
	}
	return discovery.Bounds(ctx, p.from, broker.Subscription{Topics: p.cfg.Consumer.Topics, Pattern: pattern})
}

// waitForEnds deletes from ends the partitions that are finished, until there is none.
func (p *Pipe) waitForEnds(ctx context.Context, ends map[broker.Partition]broker.Bounds) error {
	var asked time.Time
	for {
		if len(ends) > 0 && time.Since(asked) >= groupCheckInterval {
			if err := p.askGroup(ctx, ends); err != nil {
				return err
			}
			asked = time.Now()
		}
		maps.DeleteFunc(ends, func(partition broker.Partition, b broker.Bounds) bool {
			w, has := p.workers.Load(partition)
			return b.End == 0 || has && w.(*worker).stream.Finished(broker.Bounds{First: b.First, End: b.End, Log: b.Log})
		})
		if len(ends) == 0 {
			return nil
		}
		if err := wait.Sleep(ctx, endCheckInterval); err != nil {
			return err
		}
	}
}

// askGroup deletes from ends what any replica has committed. With AcceptGap, it lowers the end of a log
// that has been truncated or deleted. It ignores an outage, which the consumer reports.
func (p *Pipe) askGroup(ctx context.Context, ends map[broker.Partition]broker.Bounds) error {
	now, outage := p.bounds(ctx)
	if outage != nil {
		return nil //nolint:nilerr // see above
	}
	var topics []string
	for partition, b := range ends {
		if now[partition].End < b.End && !p.cfg.Consumer.AcceptGap {
			return fmt.Errorf("%w: %s, which ended at %d, has been deleted or truncated", broker.ErrGap, partition, b.End)
		}
		ends[partition] = broker.Bounds{First: now[partition].First, End: min(b.End, now[partition].End), Log: now[partition].Log}
		topics = append(topics, partition.Topic)
	}
	slices.Sort(topics)
	if committed, err := p.from.Committed(ctx, p.cfg.Consumer.Group, slices.Compact(topics)...); err == nil {
		maps.DeleteFunc(ends, func(partition broker.Partition, b broker.Bounds) bool { return committed[partition] >= b.End })
	}
	return nil
}
