package main

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/waybill-go/waybill/internal/wait"
	"github.com/waybill-go/waybill/test/chaos/history"
)

// A faultTarget is a target, with the function that applies one kind of fault to it.
type faultTarget struct {
	target
	apply func(context.Context, time.Duration) error
}

func (t *trial) candidates(f *fault) (found []faultTarget) {
	if f.onLog != nil {
		return nil
	}
	if f.onDatabase != nil {
		return []faultTarget{{t.database.target, func(ctx context.Context, length time.Duration) error { return f.onDatabase(ctx, t.database, length) }}}
	}
	if f.onGroup != nil {
		return []faultTarget{{newTarget(history.Workers), func(ctx context.Context, length time.Duration) error { return f.onGroup(ctx, t, length) }}}
	}
	if f.onNode != nil {
		nodes := t.nodes
		if f.destination {
			nodes = t.destination.nodes
		}
		for _, n := range nodes {
			found = append(found, faultTarget{n.target, func(ctx context.Context, length time.Duration) error { return f.onNode(ctx, n, length) }})
		}
		return found
	}
	for _, c := range t.processes {
		if !f.membersOnly || c.group != "" {
			found = append(found, faultTarget{c.target, func(ctx context.Context, length time.Duration) error {
				if err := c.restartIfCrashed(ctx); err != nil {
					return err
				}
				return f.onClient(ctx, c, length)
			}})
		}
	}
	return found
}

// inject spreads the faults over the messages: each waits for its share to be done.
func (t *trial) inject(ctx context.Context) error {
	faults, ctx := errgroup.WithContext(ctx)
	var active sync.WaitGroup
	faults.Go(func() error {
		for i, s := range t.schedule(func(f *fault) int { return len(t.candidates(f)) }) {
			if err := wait.Sleep(ctx, t.gap); err != nil {
				return err
			}
			if err := t.awaitDone(ctx, t.messages*(i+1)/t.faults); err != nil {
				return err
			}
			if s.onLog != nil {
				active.Wait()
				if err := t.injectLogFault(ctx, s); err != nil {
					return fmt.Errorf("%s: %w", s.name, err)
				}
				continue
			}
			var names []string
			for _, index := range s.targets {
				v := t.candidates(s.fault)[index]
				names = append(names, v.name)
				active.Add(1)
				faults.Go(func() error {
					defer active.Done()
					if err := v.busy.Do(ctx, func() error { return v.apply(ctx, s.length) }); err != nil {
						return fmt.Errorf("%s, %s: %w", s.name, v.name, err)
					}
					return nil
				})
			}
			t.recordFault(s, names)
		}
		return nil
	})
	return faults.Wait()
}

// done is how many messages are acknowledged, or with a database, have taken effect, or how many waits have ended.
func (t *trial) done() int {
	if t.database != nil {
		return int(t.database.applied.Load())
	}
	return t.progress.stored()
}

// awaitDone fails if nothing gets done for catchUpTimeout, which is longer than any fault.
func (t *trial) awaitDone(ctx context.Context, goal int) error {
	for done, since := t.done(), time.Now(); done < goal; {
		if err := wait.Sleep(ctx, tick); err != nil {
			return fmt.Errorf("at %d messages: %w", done, err)
		}
		if now := t.done(); now > done {
			done, since = now, time.Now()
		} else if time.Since(since) > catchUpTimeout {
			return fmt.Errorf("%w, at %d messages", errStalled, done)
		}
	}
	return nil
}

func (t *trial) recordFault(s scheduledFault, found []string) {
	text := fmt.Sprintf("%s for %s: %s", s.name, s.length.Round(tick), strings.Join(found, ", "))
	t.recorder.Record(history.Event{Kind: history.Fault, Text: text})
	t.injected++
	t.log.Printf("fault %d, at %d messages: %s", t.injected, t.done(), text)
}
