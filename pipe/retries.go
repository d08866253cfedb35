package pipe

import (
	"sync/atomic"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/footprint"
)

// maxHeldKeys is how many keys of a partition can wait while the others go on. Their note fits in 2 KiB.
const maxHeldKeys = 100

// A heldKey has a message that waits for a retry, and the later ones of its key.
type heldKey struct {
	id    keyID
	queue []broker.Message // copies, so that they keep no fetch in memory

	// These are about the first message.
	attempts   int
	err        error
	since, due time.Time
}

func (k *heldKey) fail(err error, pause time.Duration) {
	if k.attempts == 0 {
		k.since = time.Now()
	}
	k.attempts++
	k.err, k.due = err, time.Now().Add(pause)
}

// heldKeys are those of one partition.
type heldKeys struct {
	keys     map[keyID]*heldKey
	maxKeys  int
	bytes    *atomic.Int64 // of all partitions
	maxBytes int64
}

// of returns the held key that m has, or nil.
func (h *heldKeys) of(m *broker.Message) *heldKey {
	if len(h.keys) == 0 {
		return nil
	}
	return h.keys[idOf(m)]
}

// admits reports whether the partition can go on with m, whatever becomes of it.
func (h *heldKeys) admits(m *broker.Message) bool {
	return len(h.keys) < h.maxKeys && (h.of(m) == nil || h.bytes.Load() < h.maxBytes)
}

// hold puts m at the end of its key's queue.
func (h *heldKeys) hold(m *broker.Message) *heldKey {
	id := idOf(m)
	if h.keys[id] == nil {
		h.keys[id] = &heldKey{id: id}
	}
	k := h.keys[id]
	k.queue = append(k.queue, footprint.Detach(*m))
	h.bytes.Add(int64(footprint.Of(m)))
	return k
}

// pop removes the first message of k, and k with its last.
func (h *heldKeys) pop(k *heldKey) {
	h.bytes.Add(-int64(footprint.Of(&k.queue[0])))
	k.queue, k.attempts = k.queue[1:], 0
	if len(k.queue) == 0 {
		delete(h.keys, k.id)
	}
}

func (h *heldKeys) clear() {
	for _, k := range h.keys {
		for len(k.queue) > 0 {
			h.pop(k)
		}
	}
}

// soonest returns the key that is due first, or nil.
func (h *heldKeys) soonest() (first *heldKey) {
	for _, k := range h.keys {
		if first == nil || k.due.Before(first.due) {
			first = k
		}
	}
	return first
}

// offsets returns the offset of each key's first message.
func (h *heldKeys) offsets() map[keyID]int64 {
	offsets := make(map[keyID]int64, len(h.keys))
	for id, k := range h.keys {
		offsets[id] = k.queue[0].Offset
	}
	return offsets
}

func (h *heldKeys) describe() (failing []broker.Stuck) {
	for _, k := range h.keys {
		if m := &k.queue[0]; k.attempts > 0 {
			failing = append(failing, broker.Stuck{
				Partition: broker.Partition{Topic: m.Topic, ID: m.Partition}, Offset: m.Offset, Key: m.Key,
				Since: k.since, Attempts: k.attempts, Err: k.err, Waiting: len(k.queue) - 1,
			})
		}
	}
	return failing
}
