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

// A victim is a target, and the way to inflict one kind of fault on it.
type victim struct {
	target
	suffer func(context.Context, time.Duration) error
}

func (t *trial) candidates(f *fault) (victims []victim) {
	if f.onLog != nil {
		return nil
	}
	if f.onNode != nil {
		for _, n := range t.nodes {
			victims = append(victims, victim{n.target, func(ctx context.Context, length time.Duration) error { return f.onNode(ctx, n, length) }})
		}
		return victims
	}
	for _, c := range t.children {
		if !f.membersOnly || c.group != "" {
			victims = append(victims, victim{c.target, func(ctx context.Context, length time.Duration) error {
				if err := c.revive(ctx); err != nil {
					return err
				}
				return f.onClient(ctx, c, length)
			}})
		}
	}
	return victims
}

// inject spreads the faults over the messages: each waits for its share to be acknowledged.
func (t *trial) inject(ctx context.Context) error {
	faults, ctx := errgroup.WithContext(ctx)
	var unmended sync.WaitGroup
	faults.Go(func() error {
		for i, s := range t.schedule(func(f *fault) int { return len(t.candidates(f)) }) {
			if err := wait.Sleep(ctx, t.gap); err != nil {
				return err
			}
			for t.progress.stored() < t.messages*(i+1)/t.faults {
				if err := wait.Sleep(ctx, tick); err != nil {
					return fmt.Errorf("sending has stalled at %d messages: %w", t.progress.stored(), err)
				}
			}
			if s.onLog != nil {
				unmended.Wait()
				if err := t.strikeLog(ctx, s); err != nil {
					return fmt.Errorf("%s: %w", s.name, err)
				}
				continue
			}
			var names []string
			for _, index := range s.targets {
				v := t.candidates(s.fault)[index]
				names = append(names, v.name)
				unmended.Add(1)
				faults.Go(func() error {
					defer unmended.Done()
					if err := v.turn.Do(ctx, func() error { return v.suffer(ctx, s.length) }); err != nil {
						return fmt.Errorf("%s, %s: %w", s.name, v.name, err)
					}
					return nil
				})
			}
			t.announce(s, names)
		}
		return nil
	})
	return faults.Wait()
}

func (t *trial) announce(s strike, victims []string) {
	text := fmt.Sprintf("%s for %s: %s", s.name, s.length.Round(tick), strings.Join(victims, ", "))
	t.recorder.Record(history.Event{Kind: history.Fault, Text: text})
	t.struck++
	t.log.Printf("fault %d, at %d messages: %s", t.struck, t.progress.stored(), text)
}
