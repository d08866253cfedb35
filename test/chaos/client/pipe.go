package client

import (
	"bytes"
	"context"
	_ "embed" // for split
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/internal/wait"
	"github.com/waybill-go/waybill/pipe"
	"github.com/waybill-go/waybill/test/chaos/history"
	"github.com/waybill-go/waybill/transforms"
	"github.com/waybill-go/waybill/wasm"
)

// The module is written by hand, as replicas that kept compiling a Go guest would leave no time for the pipe.
//
//go:embed split.wasm
var split []byte

func splitModule(version history.Module) []byte {
	return bytes.Replace(split, []byte("VERSION..."), fmt.Appendf(nil, "%010d", version), 1)
}

const (
	swapInterval = 250 * time.Millisecond
	// rewriteInterval lets a watcher read each version twice.
	rewriteInterval = 1500 * time.Millisecond
	// heldAfter is the attempt at which a failing message is recorded. By then other keys have gone on.
	heldAfter = 3
)

// runPipe records only the messages that it holds: the outputs and the dead letters are its record.
func (c *client) runPipe(ctx context.Context) error {
	module, keepReplacing, err := c.loadModule(ctx)
	if err != nil {
		return err
	}
	defer closeAndLog(module)
	to := c.broker
	if c.To != "" {
		if to, err = Retry(ctx, func(ctx context.Context) (broker.Broker, error) { return c.network.open(ctx, c.To) }); err != nil {
			return err
		}
		defer closeAndLog(to)
	}
	cfg := pipe.Config{
		Consumer:  c.consumerConfig(consumer.Config{}),
		Transform: &troubledTransform{module: module, client: c, attempts: map[history.ID]int{}},
		Topic:     c.Copies, DeadLetterTopic: c.DeadLetters,
		Retry:              consumer.Retry{Attempts: 10_000, Backoff: tick, MaxBackoff: 5 * tick},
		TransactionTimeout: TxTimeout, AtLeastOnce: c.AtLeastOnce,
	}
	if c.Role == Pipe {
		cfg.TransactionalID = cfg.Consumer.Group + "-" + c.Name
	}
	p, err := Retry(ctx, func(ctx context.Context) (*pipe.Pipe, error) { return pipe.Open(ctx, c.broker, to, cfg) })
	if err != nil {
		return err
	}
	defer closeAndLog(p)
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error { return keepReplacing(ctx) })
	tasks.Go(func() error { return errors.Join(errors.New("the pipe has ended"), p.Run(ctx)) })
	return tasks.Wait()
}

// loadModule returns the first module, and a function that replaces it again and again in the role's way.
func (c *client) loadModule(ctx context.Context) (module *wasm.Swappable, keepReplacing func(context.Context) error, err error) {
	first := history.FirstModule(c.Writer)
	every := func(interval time.Duration, replace func(binary []byte) error) func(context.Context) error {
		return func(ctx context.Context) (err error) {
			for version := first + 1; err == nil && wait.Sleep(ctx, interval) == nil; version++ {
				err = replace(splitModule(version))
			}
			return err
		}
	}
	if c.Role == WatchingPipe {
		path := filepath.Join(filepath.Dir(c.History), c.Name+".wasm")
		write := func(binary []byte) error { return os.WriteFile(path, binary, 0o600) }
		if err := write(splitModule(first)); err != nil {
			return nil, nil, err
		}
		module, err = wasm.Watch(ctx, path, wasm.Config{})
		return module, every(rewriteInterval, write), err
	}
	load := func(binary []byte) (*wasm.Module, error) {
		// A pause that strikes while an instance starts outlasts its time.
		return Retry(ctx, func(ctx context.Context) (*wasm.Module, error) { return wasm.Load(ctx, binary, wasm.Config{}) })
	}
	loaded, err := load(splitModule(first))
	if err != nil {
		return nil, nil, err
	}
	module = wasm.NewSwappable(loaded)
	return module, every(swapInterval, func(binary []byte) error {
		next, err := load(binary)
		if err != nil {
			return err
		}
		return module.Swap(ctx, next)
	}), nil
}

// A troubledTransform fails on some keys for a while. It leaves such a message's outputs in its
// result, and goes on with the key's later messages, so that the pipe has to keep both back.
type troubledTransform struct {
	module transforms.Transform
	client *client

	mu       sync.Mutex
	attempts map[history.ID]int
}

func (t *troubledTransform) Transform(ctx context.Context, req transforms.Request) ([]transforms.Result, error) {
	results, err := t.module.Transform(ctx, req)
	now := time.Now()
	if t.client.Stuck && !t.client.healed.Load() {
		now = time.Unix(0, 0)
	}
	for i := range results {
		if entries := history.Entries(req.Messages[i]); len(entries) > 0 && entries[0].ID.TroubledAt(now) {
			results[i].Err, results[i].Temporary = errTroubled, true
			t.countAttempt(entries[0])
		}
	}
	return results, err
}

func (t *troubledTransform) countAttempt(e history.Entry) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.attempts[e.ID]++
	if t.attempts[e.ID] == heldAfter {
		t.client.Record(history.Event{Kind: history.Held, Group: t.client.Group, Messages: []history.Entry{e}})
	}
}
