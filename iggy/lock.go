package iggy

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/iggy/internal/transport"
	"github.com/waybill-go/waybill/internal/wait"
)

// A lock makes a reader the only one of its Single group on one topic. The reader adds a
// lock mark, and has the lock if it then lists no other. Two that race both withdraw.
type lock struct {
	who     transport.Consumer
	topic   string
	timeout time.Duration
	// lost ends the reader's leases on the topic.
	lost func()

	busy     wait.Mutex // guards the next four, and is taken with a connection in hand
	own      holder     // the mark that this reader may have added
	watch    watch
	watchful int // for how many more looks a standby's probe is expected
	released bool

	mu     sync.Mutex
	state  lockState
	expiry *time.Timer
}

type lockState struct {
	// term is the reader's mark, from when it gets the lock until the mark is gone.
	term holder
	// until is when a standby could take over, less a margin.
	until time.Time
	// standby is whether another reader has the lock, and answered whether that one has shown life.
	standby, answered bool
}

func (s lockState) held() bool   { return s.term != "" && time.Now().Before(s.until) }
func (s lockState) vacant() bool { return s.term == "" && !s.standby }

func (k *lock) current() lockState {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.state
}

// holds reports whether the reader has the lock, and in that term.
func (k *lock) holds(term holder) bool {
	state := k.current()
	return state.held() && state.term == term
}

func (k *lock) set(state lockState) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.expiry != nil {
		k.expiry.Stop()
	}
	if k.state.term != "" && (state.term != k.state.term || !k.state.held()) {
		k.lost()
	}
	if k.state = state; state.term != "" {
		k.expiry = time.AfterFunc(time.Until(state.until), k.expire)
	}
}

// expire ends the leases of a reader that is cut off from the server, and so can't hear of a takeover.
func (k *lock) expire() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !k.state.held() {
		k.lost()
	}
}

// look takes the lock if it is free, keeps it if it is held, and otherwise watches its holder.
func (k *lock) look(ctx context.Context, conn transport.Conn) error {
	return k.busy.Do(ctx, func() error {
		if k.released {
			return errReaderClosed
		}
		err := k.step(ctx, newLedger(conn, k.who, k.topic))
		if errors.Is(err, broker.ErrUnknownTopic) {
			k.set(lockState{})
		}
		return err
	})
}

func (k *lock) step(ctx context.Context, book *ledger) error {
	began := time.Now()
	if err := k.watch.look(ctx, book, k.own); err != nil {
		return err
	}
	if len(book.holders()) == 0 {
		k.set(lockState{})
		k.own = holder(fmt.Sprintf("%s.%d", rand.Text(), k.timeout.Milliseconds()))
		if err := book.add(ctx, lockMark, string(k.own)); err != nil {
			return err
		}
		began, book.listed, k.watchful = time.Now(), false, looksPerSession
		if err := book.list(ctx); err != nil {
			return err
		}
	}
	switch holders := book.holders(); {
	case !slices.Contains(holders, k.own):
		k.own = ""
		k.set(lockState{standby: len(holders) > 0, answered: k.watch.answered})
		return nil
	case len(holders) > 1 && k.current().term != k.own:
		return book.remove(ctx, lockMark, string(k.own))
	}
	return k.keep(ctx, book, began)
}

// keep answers the knocks. A later one leaves the lock alone for a session timeout from began.
func (k *lock) keep(ctx context.Context, book *ledger, began time.Time) error {
	knocked := len(withPrefix(book.marks(knockMark), string(k.own))) > 0
	if err := book.clearKnocks(ctx, k.own); err != nil {
		return err
	}
	if knocked {
		k.watchful = looksPerSession
	}
	if state := k.current(); knocked && state.term == k.own && !state.held() {
		return nil // the answer may have come too late, which the next look shows
	}
	k.set(lockState{term: k.own, until: began.Add(k.timeout - k.timeout/looksPerSession)})
	return nil
}

// tend is look, and answers a standby's probe.
func (k *lock) tend(ctx context.Context, conn transport.Conn) error {
	if err := k.look(ctx, conn); err != nil {
		return err
	}
	return k.busy.Do(ctx, func() error {
		if k.watchful == 0 || !k.current().held() {
			return nil
		}
		probed, err := newLedger(conn, k.who, k.topic).clearProbe(ctx)
		if k.watchful--; probed {
			k.watchful = looksPerSession
		}
		return err
	})
}

// release gives the lock up for good.
func (k *lock) release(ctx context.Context, conn transport.Conn) error {
	return k.busy.Do(ctx, func() error {
		if k.released = true; k.own == "" {
			return nil
		}
		return newLedger(conn, k.who, k.topic).remove(ctx, lockMark, string(k.own))
	})
}
