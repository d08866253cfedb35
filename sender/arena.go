package sender

import "sync"

const (
	chunkSize = 256 << 10
	// chunksFrom is how many bytes of copies a queue must have before a chunk is worth holding.
	chunksFrom = chunkSize / 4
)

// An arena is the memory for a queue's copies of messages. It lays them side by side in
// pooled chunks, which is faster than writing to scattered buffers. The queue's lock guards it.
type arena struct {
	current   *chunk
	allocated int // bytes in copies
	// chunkBytes is the size of the chunks in use. One message that is stuck keeps its whole
	// chunk, so above limit each copy gets memory of its own.
	chunkBytes, limit int
}

// A chunk goes back to the pool when the last of its allocations is freed.
type chunk struct {
	bytes       []byte
	allocations int
}

// An allocation is the memory of one message's copy.
type allocation struct {
	chunk *chunk // nil for memory of its own
	size  int
}

var chunkPool = sync.Pool{New: func() any { return new(chunk) }}

// allocate returns an empty buffer with a capacity of size bytes.
func (a *arena) allocate(size int) (allocation, buffer) {
	a.allocated += size
	if a.current == nil || cap(a.current.bytes)-len(a.current.bytes) < size {
		if a.allocated < chunksFrom || a.chunkBytes > a.limit {
			return allocation{nil, size}, make(buffer, 0, size)
		}
		a.current = newChunk(size)
		a.chunkBytes += cap(a.current.bytes)
	}
	c, start := a.current, len(a.current.bytes)
	c.bytes = c.bytes[:start+size]
	c.allocations++
	return allocation{c, size}, c.bytes[start:start:len(c.bytes)]
}

func newChunk(size int) *chunk {
	c, want := chunkPool.Get().(*chunk), max(chunkSize, size+size/8)
	if have := cap(c.bytes); have < max(chunkSize, size) || have > 2*want {
		c.bytes = make([]byte, 0, want)
	}
	return c
}

// free may be called only once the backend no longer reads the copy.
func (a *arena) free(al allocation) {
	a.allocated -= al.size
	c := al.chunk
	if c == nil {
		return
	}
	c.allocations--
	if c.allocations > 0 {
		return
	}
	if c == a.current {
		a.current = nil
	}
	a.chunkBytes -= cap(c.bytes)
	c.bytes = c.bytes[:0]
	chunkPool.Put(c)
}
