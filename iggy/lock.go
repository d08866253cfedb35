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

// A topicLock makes a reader the only active one of its Single group on one topic.
//
// The reader adds a lock mark and then lists the marks. It holds the lock if there is no other lock
// mark. If two readers race, both remove their marks and try again later.
type topicLock struct {
	consumer transport.Consumer
	topic    string
	timeout  time.Duration
	// onLost revokes the reader's leases on the topic.
	onLost func()

	// requestMu guards the next four fields. It is taken after a pooled connection, never before, so
	// that its holder never waits for the pool.
	requestMu       wait.Mutex
	ownID           lockID // the mark that this reader has added, or has tried to
	monitor         lockMonitor
	probeChecksLeft int // how many more refreshes look for a standby's probe
	released        bool

	mu     sync.Mutex
	state  lockState
	expiry *time.Timer
}

// A lockState is what a reader knows about a topic's lock.
type lockState struct {
	// heldID is the reader's own mark, from when it gets the lock until the mark is gone.
	heldID lockID
	// validUntil is the earliest time at which a standby could take over, less a margin.
	validUntil time.Time
	// standby is whether another reader has the lock. holderAlive is whether that reader has answered
	// a knock.
	standby, holderAlive bool
}

func (s lockState) held() bool { return s.heldID != "" && time.Now().Before(s.validUntil) }
func (s lockState) free() bool { return s.heldID == "" && !s.standby }

func (l *topicLock) currentState() lockState {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.state
}

// holds reports whether the reader holds the lock under this ID.
func (l *topicLock) holds(heldID lockID) bool {
	state := l.currentState()
	return state.held() && state.heldID == heldID
}

// setState records a new state. It revokes the leases if the lock that they were granted under was
// lost or had expired.
func (l *topicLock) setState(state lockState) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.expiry != nil {
		l.expiry.Stop()
	}
	if l.state.heldID != "" && (state.heldID != l.state.heldID || !l.state.held()) {
		l.onLost()
	}
	l.state = state
	if state.heldID != "" {
		l.expiry = time.AfterFunc(time.Until(state.validUntil), l.expire)
	}
}

// expire revokes the leases when the lock wasn't renewed in time. A reader that can't reach the server
// wouldn't hear of a takeover.
func (l *topicLock) expire() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.state.held() {
		l.onLost()
	}
}

// refresh takes the lock if it is free, renews it if this reader holds it, and otherwise monitors its
// holder.
func (l *topicLock) refresh(ctx context.Context, conn transport.Conn) error {
	return l.requestMu.Do(ctx, func() error {
		if l.released {
			return errReaderClosed
		}
		err := l.acquireOrRenew(ctx, newGroupStore(conn, l.consumer, l.topic))
		if errors.Is(err, broker.ErrUnknownTopic) {
			l.setState(lockState{})
		}
		return err
	})
}

// acquireOrRenew does the work of refresh, with requestMu held.
func (l *topicLock) acquireOrRenew(ctx context.Context, store *groupStore) error {
	began := time.Now()
	if err := l.monitor.check(ctx, store, l.ownID); err != nil {
		return err
	}
	if len(store.lockIDs()) == 0 {
		l.setState(lockState{})
		l.ownID = lockID(fmt.Sprintf("%s.%d", rand.Text(), l.timeout.Milliseconds()))
		if err := store.addMark(ctx, lockMark, string(l.ownID)); err != nil {
			return err
		}
		began, l.probeChecksLeft = time.Now(), refreshesPerSession
		store.loaded = false // list again, to see whether another reader has added a mark too
		if err := store.loadMarks(ctx); err != nil {
			return err
		}
	}
	switch ids := store.lockIDs(); {
	case !slices.Contains(ids, l.ownID):
		l.ownID = ""
		l.setState(lockState{standby: len(ids) > 0, holderAlive: l.monitor.holderAlive})
		return nil
	case len(ids) > 1 && l.currentState().heldID != l.ownID:
		return store.removeMark(ctx, lockMark, string(l.ownID))
	}
	return l.renew(ctx, store, began)
}

// renew answers the knocks and extends the lock. A knock that came after began, when the marks were
// listed, can't break the lock until a session timeout after began.
func (l *topicLock) renew(ctx context.Context, store *groupStore, began time.Time) error {
	knocked := len(cutPrefixes(store.marks(knockMark), string(l.ownID))) > 0
	if err := store.clearKnocks(ctx, l.ownID); err != nil {
		return err
	}
	if knocked {
		l.probeChecksLeft = refreshesPerSession
	}
	if state := l.currentState(); knocked && state.heldID == l.ownID && !state.held() {
		return nil // the answer may have been too late, which the next refresh shows
	}
	l.setState(lockState{heldID: l.ownID, validUntil: began.Add(l.timeout - l.timeout/refreshesPerSession)})
	return nil
}

// refreshAndAnswerProbe is refresh, and also answers a standby's probe if one is expected.
func (l *topicLock) refreshAndAnswerProbe(ctx context.Context, conn transport.Conn) error {
	if err := l.refresh(ctx, conn); err != nil {
		return err
	}
	return l.requestMu.Do(ctx, func() error {
		if l.probeChecksLeft == 0 || !l.currentState().held() {
			return nil
		}
		probed, err := newGroupStore(conn, l.consumer, l.topic).clearProbe(ctx)
		l.probeChecksLeft--
		if probed {
			l.probeChecksLeft = refreshesPerSession
		}
		return err
	})
}

// release deletes the reader's lock mark, and makes later refreshes fail.
func (l *topicLock) release(ctx context.Context, conn transport.Conn) error {
	return l.requestMu.Do(ctx, func() error {
		l.released = true
		if l.ownID == "" {
			return nil
		}
		return newGroupStore(conn, l.consumer, l.topic).removeMark(ctx, lockMark, string(l.ownID))
	})
}
