package consumer

import (
	"math/bits"
)

// A queue is jobs that must run one after another. It exists while it has any, and is then in one
// of three places: ready, in a worker's turn, or waiting for a retry. It can outlast a lease, so a
// partition that is assigned again waits for a handler from before.
type queue struct {
	id         uint64 // a hash of the key or partition. If two ever collide, they only wait for each other
	head, tail *job
	failure    *failure // of its first message
	chain      *queue   // the next in its bucket of the table, or the next spare one
}

// len counts the unfinished messages.
func (q *queue) len() (n int) {
	for j := q.head; j != nil; j = j.next {
		n += bits.OnesCount64(j.left())
	}
	return n
}

// A queueTable finds queues by their id. While handlers keep up, each message adds a queue and
// removes it, for which a map takes longer than all the rest of the scheduler. The zero table is empty.
type queueTable struct {
	buckets []*queue // a power of two of them
	len     int
	spare   *queue
}

// get returns the queue with this id, which it adds if there is none.
func (t *queueTable) get(id uint64) *queue {
	if 2*t.len >= len(t.buckets) {
		t.grow()
	}
	link := t.find(id)
	if *link == nil {
		if t.spare == nil {
			t.spare = new(queue)
		}
		q := t.spare
		t.spare, q.chain, q.id, *link = q.chain, nil, id, q
		t.len++
	}
	return *link
}

// remove removes a queue that has no job left.
func (t *queueTable) remove(q *queue) {
	*t.find(q.id) = q.chain
	q.tail, q.chain, t.spare = nil, t.spare, q
	t.len--
}

// find returns the pointer to the queue with this id, or the nil one at the end of its bucket.
func (t *queueTable) find(id uint64) **queue {
	link := &t.buckets[id&uint64(len(t.buckets)-1)]
	for *link != nil && (*link).id != id {
		link = &(*link).chain
	}
	return link
}

func (t *queueTable) grow() {
	old := t.buckets
	t.buckets = make([]*queue, max(2*len(old), 64))
	for _, q := range old {
		for q != nil {
			*t.find(q.id) = q
			q, q.chain = q.chain, nil
		}
	}
}

// A fifo is a first-in, first-out list that reuses its memory. The zero fifo is empty.
type fifo[T any] struct {
	items []T
	head  int
}

func (f *fifo[T]) len() int { return len(f.items) - f.head }

func (f *fifo[T]) push(item T) {
	if len(f.items) == cap(f.items) && 2*f.head >= len(f.items) {
		n := copy(f.items, f.items[f.head:])
		clear(f.items[n:])
		f.items, f.head = f.items[:n], 0
	}
	f.items = append(f.items, item)
}

func (f *fifo[T]) pop() (item T) {
	item, f.items[f.head] = f.items[f.head], item
	f.head++
	return item
}
