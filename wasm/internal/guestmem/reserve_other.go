//go:build !unix

package guestmem

// reserve leaves the memory to grow on the Go heap.
func reserve(int) ([]byte, error) { return []byte{}, nil }

func release([]byte) {}
