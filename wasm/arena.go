package wasm

import "unsafe"

// The size of an arena's blocks in bytes. They start small, for a call with one small output.
const (
	minBlock = 1 << 10
	maxBlock = 64 << 10
)

// An arena hands out parts of larger blocks, so that an output needs no allocation of its own.
// Nothing is reused: the garbage collector frees a block along with its last part.
type arena[T any] struct {
	free      []T
	blockSize int
}

// take returns n zero elements, with no capacity beyond them.
func (a *arena[T]) take(n int) []T {
	if n > len(a.free) {
		elementSize := int(unsafe.Sizeof(a.free[0]))
		if n > maxBlock/4/elementSize {
			return make([]T, n) // it would waste too much of a block
		}
		a.blockSize = min(max(minBlock, 4*a.blockSize), maxBlock)
		a.free = make([]T, max(n, a.blockSize/elementSize))
	}
	part := a.free[:n:n]
	a.free = a.free[n:]
	return part
}

// clone copies data, and keeps nil and empty apart.
func (a *arena[T]) clone(data []T) []T {
	switch {
	case data == nil:
		return nil
	case len(data) == 0:
		return []T{}
	}
	part := a.take(len(data))
	copy(part, data)
	return part
}

// An internTable makes one string of a name that comes again and again.
type internTable map[string]string

// These bound what a guest can make an internTable keep.
const (
	maxInterned       = 256
	maxInternedLength = 256
)

func (t *internTable) intern(name []byte) string {
	if s, ok := (*t)[string(name)]; ok {
		return s
	}
	s := string(name)
	if len(s) <= maxInternedLength {
		if *t == nil || len(*t) == maxInterned {
			*t = internTable{}
		}
		(*t)[s] = s
	}
	return s
}
