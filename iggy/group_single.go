package iggy

import (
	"context"
	"errors"
	"math/rand/v2"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/iggy/internal/transport"
	"github.com/waybill-go/waybill/internal/wait"
)

// inSingleGroup reports whether the reader is in a Single group.
func (r *reader) inSingleGroup() bool { return r.sub.Group != "" && !r.consumer.Group }

// lockOf returns the reader's topicLock for a topic, which it creates on first use.
func (r *reader) lockOf(topic string) *topicLock {
	if lock, ok := r.locks.Load(topic); ok {
		return lock.(*topicLock)
	}
	l := &topicLock{consumer: r.consumer, topic: topic, timeout: r.broker.cfg.SessionTimeout, requestMu: wait.NewMutex(), onLost: func() {
		for p := range r.everLeased.Range {
			if p := p.(broker.Partition); p.Topic == topic {
				r.leases.Revoke(p)
			}
		}
		r.leases.SetAssigned(false)
	}}
	r.locks.Store(topic, l)
	return l
}

// tryLock takes a topic's lock if it is free, and returns the lock's state.
func (r *reader) tryLock(ctx context.Context, conn transport.Conn, name string, topic topicInfo) (lockState, error) {
	l := r.lockOf(name)
	if l.currentState().free() || r.lockedTopicIDs[name] != topic.id { // deleting a topic deletes its lock
		if err := l.refresh(ctx, conn); err != nil {
			return lockState{}, err
		}
		r.lockedTopicIDs[name] = topic.id
	}
	return l.currentState(), nil
}

// refreshLocksLoop renews the reader's locks and monitors those of others, whether or not Fetch is
// being called, and however long a poll takes.
func (r *reader) refreshLocksLoop() {
	interval := r.broker.cfg.SessionTimeout / refreshesPerSession
	for wait.Sleep(r.openCtx, interval-rand.N(interval/4)) == nil { // with jitter, so that two readers don't keep colliding
		for _, lock := range r.locks.Range {
			if l := lock.(*topicLock); !l.currentState().free() {
				// The next Fetch reports a failure that lasts.
				_ = r.broker.pool.Do(r.requestCtx, func(conn transport.Conn) error { return l.refreshAndAnswerProbe(r.requestCtx, conn) })
			}
		}
	}
}

// releaseLocks lets a standby take over at once.
func (r *reader) releaseLocks(ctx context.Context) (err error) {
	for _, lock := range r.locks.Range {
		err = errors.Join(err, r.broker.pool.Do(ctx, func(conn transport.Conn) error { return lock.(*topicLock).release(ctx, conn) }))
	}
	return err
}
