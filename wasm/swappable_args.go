package wasm

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/transforms"
)

// The size of one generation of recentArgs.
const (
	generationArgs  = 256
	generationBytes = 1 << 20
)

// recentArgs has the arguments of a Swappable's latest calls. A hub has other arguments for each
// wait, so they are kept in two generations: when the newer is full, the older is dropped.
// Time drops none, since a pipe on a quiet topic makes no calls and still needs its own.
type recentArgs struct {
	mu           sync.Mutex
	newer, older map[string]bool
	newerBytes   int
}

func (r *recentArgs) remember(args []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.newer[string(args)] {
		return
	}
	if r.newer == nil || len(r.newer) == generationArgs || r.newerBytes >= generationBytes {
		r.older, r.newer, r.newerBytes = r.newer, map[string]bool{}, 0
	}
	r.newer[string(args)] = true
	r.newerBytes += len(args)
}

func (r *recentArgs) all() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	all := slices.AppendSeq(slices.Collect(maps.Keys(r.newer)), maps.Keys(r.older))
	slices.Sort(all)
	return slices.Compact(all)
}

// check returns an error if next rejects arguments that old accepts. Their pipe or trigger would stop.
func (r *recentArgs) check(ctx context.Context, old, next *Module) error {
	for _, args := range r.all() {
		rejection := next.checkArgs(ctx, args)
		if rejection == nil {
			continue
		}
		// An interruption or a limit, such as Timeout on a busy machine, doesn't show that they were wrong already.
		err := old.checkArgs(ctx, args)
		if _, limited := errors.AsType[*LimitError](err); err != nil && !limited && ctx.Err() == nil {
			continue
		}
		if args == "" {
			return fmt.Errorf("wasm: the new module rejects a call without arguments, which is in use: %w", rejection)
		}
		// The arguments aren't shown, since they can hold a secret.
		return fmt.Errorf("wasm: the new module rejects arguments which are in use: %w", rejection)
	}
	return nil
}

func (m *Module) checkArgs(ctx context.Context, args string) (err error) {
	if m.Kind() == Transform {
		_, err = m.Transform(ctx, transforms.Request{Args: []byte(args)})
	} else {
		_, err = m.Match(ctx, matchers.Request{Args: []byte(args)})
	}
	return err
}
