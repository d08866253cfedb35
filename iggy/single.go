package iggy

import (
	"context"
	"errors"
	"math/rand/v2"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/iggy/internal/transport"
	"github.com/waybill-go/waybill/internal/wait"
)

// single reports whether the reader is in a Single group.
func (r *reader) single() bool { return r.sub.Group != "" && !r.who.Group }

// lockOf returns the reader's lock on a topic.
func (r *reader) lockOf(topic string) *lock {
	if k, ok := r.locks.Load(topic); ok {
		return k.(*lock)
	}
	k := &lock{who: r.who, topic: topic, timeout: r.broker.cfg.SessionTimeout, busy: wait.NewMutex(), lost: func() {
		for p := range r.granted.Range {
			if p := p.(broker.Partition); p.Topic == topic {
				r.leases.Revoke(p)
			}
		}
		r.leases.SetAssigned(false)
	}}
	r.locks.Store(topic, k)
	return k
}

// claim returns the state of the lock on a topic, which it takes if it is free.
func (r *reader) claim(ctx context.Context, conn transport.Conn, name string, topic topicInfo) (lockState, error) {
	k := r.lockOf(name)
	if k.current().vacant() || r.claimed[name] != topic.id { // a lock goes with its topic
		if err := k.look(ctx, conn); err != nil {
			return lockState{}, err
		}
		r.claimed[name] = topic.id
	}
	return k.current(), nil
}

// keepLocks looks after the locks whether or not Fetch is called, and however long a poll takes.
func (r *reader) keepLocks() {
	interval := r.broker.cfg.SessionTimeout / looksPerSession
	for wait.Sleep(r.open, interval-rand.N(interval/4)) == nil { // unevenly, so that no two keep racing
		for _, k := range r.locks.Range {
			if k := k.(*lock); !k.current().vacant() {
				// A failure that lasts is met by the next Fetch too.
				_ = r.broker.pool.Do(r.life, func(conn transport.Conn) error { return k.tend(r.life, conn) })
			}
		}
	}
}

// releaseLocks lets a standby take over at once.
func (r *reader) releaseLocks(ctx context.Context) (err error) {
	for _, k := range r.locks.Range {
		err = errors.Join(err, r.broker.pool.Do(ctx, func(conn transport.Conn) error { return k.(*lock).release(ctx, conn) }))
	}
	return err
}
