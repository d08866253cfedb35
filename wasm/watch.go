package wasm

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/waybill-go/waybill/internal/wait"
)

const (
	watchInterval = 500 * time.Millisecond
	// A refused file is tried again after pauses that double, since the cause may have passed: a
	// time-out on a busy machine, a lack of memory, or arguments that are no longer in use.
	firstRetryPause = time.Second
	lastRetryPause  = 5 * time.Minute
)

// Watch loads the module in a file, and swaps in each new version of the file until the Swappable
// is closed. ctx covers the first loading only.
//
// It reads the file twice a second, and takes a version once two readings agree. One that is cut
// short, doesn't load or fails the check of [Swappable.Swap] is logged once, and the old module runs on.
//
// cfg.SHA256 must be empty. cfg.CacheDir serves only the first loading, so that it doesn't grow
// with each version.
func Watch(ctx context.Context, path string, cfg Config) (*Swappable, error) {
	if cfg.SHA256 != "" {
		return nil, fmt.Errorf("wasm: watch %s: a module that SHA256 pins can't be replaced", path)
	}
	w := &watcher{path: path, done: make(chan struct{})}
	first, err := load(ctx, path, cfg, func(limit int) (binary []byte, err error) {
		if w.binary, err = readWatched(path, limit); err != nil {
			return nil, err
		}
		return w.binary, checkWhole(w.binary)
	})
	if err != nil {
		return nil, err
	}
	w.cfg, w.loaded, w.target = first.cfg, first.SHA256(), NewSwappable(first)
	w.cfg.CacheDir, w.target.watcher = "", w
	w.target.description = "wasm file " + path // and not the hash, so that a group's wait goes on after a restart

	ctx = context.WithoutCancel(ctx)
	w.draining, w.stopDraining = context.WithCancel(ctx)
	ctx, w.stop = context.WithCancel(ctx)
	go w.run(ctx)
	return w.target, nil
}

// A watcher keeps a Swappable's module the same as a file. It goes by the file's content alone, so it
// needn't know how that was changed: a size, a time and an inode can all stay the same.
type watcher struct {
	path   string
	cfg    Config
	target *Swappable

	stop, stopDraining context.CancelFunc
	draining           context.Context // ends when Close gives up waiting for calls
	drains             sync.WaitGroup  // of replaced modules that still have calls
	done               chan struct{}

	// The rest belongs to run.
	binary           []byte // of the version that was loaded last
	loaded, previous string // the hashes of that version and of the one before it
	seen             version
	retryPause       time.Duration // zero until seen has been refused
	retryAt          time.Time
}

// A version is what one reading of the file found: its hash, or why there is none.
type version struct{ hash, failure string }

func (w *watcher) run(ctx context.Context) {
	defer close(w.done)
	defer w.drains.Wait()
	for wait.Sleep(ctx, watchInterval) == nil {
		w.poll(ctx)
	}
}

func (w *watcher) poll(ctx context.Context) {
	hash, err := hashWatched(w.path, w.cfg.MaxModuleBytes)
	now := version{hash: hash}
	if err != nil {
		now.failure = err.Error()
	}
	if now != w.seen { // a writer may be at work
		w.seen, w.retryPause, w.retryAt = now, 0, time.Time{}
		return
	}
	if hash == w.loaded || time.Now().Before(w.retryAt) {
		return
	}
	if err == nil {
		err = w.take(ctx, hash)
	}
	if err == nil || errors.Is(err, errChanged) || errors.Is(err, ErrClosed) || ctx.Err() != nil {
		return
	}
	if w.retryPause == 0 {
		w.target.reportRefusal(hash, err)
	}
	w.retryPause = min(max(2*w.retryPause, firstRetryPause), lastRetryPause)
	w.retryAt = time.Now().Add(w.retryPause)
}

var errChanged = errors.New("the file has changed again")

// take swaps in the version with that hash, and no other.
func (w *watcher) take(ctx context.Context, hash string) error {
	var binary []byte
	next, err := load(ctx, w.path, w.cfg, func(limit int) (_ []byte, err error) {
		switch binary, err = readWatched(w.path, limit); {
		case err != nil:
			return nil, err
		case hashOf(binary) != hash:
			return nil, errChanged
		case len(binary) > 0 && bytes.HasPrefix(w.binary, binary) && hash != w.previous:
			return nil, fmt.Errorf("%w: it is the first %d of the running module's %d bytes", errCutShort, len(binary), len(w.binary))
		}
		return binary, checkWhole(binary)
	})
	if err != nil {
		return err
	}
	leftOver, err := w.target.replace(ctx, next)
	if err != nil {
		leftOver = next
	} else {
		w.binary, w.loaded, w.previous = binary, hash, w.loaded
	}
	// In the background, so that a slow call on a bad version doesn't hold up the one that mends it.
	w.drains.Go(func() { _ = leftOver.Close(w.draining) }) // it fails only if wait has given up
	return err
}

// wait returns when the stopped watcher has closed its modules. If ctx ends first, it stops their calls.
func (w *watcher) wait(ctx context.Context) error {
	defer w.stopDraining()
	select {
	case <-w.done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
