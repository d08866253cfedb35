//go:build unix

package guestmem

import "syscall"

// reserve maps the whole limit at once. Pages cost nothing until they are
// touched, growth copies nothing, and a discarded instance's memory goes back
// to the system without waiting for the garbage collector.
func reserve(limit int) ([]byte, error) {
	return syscall.Mmap(-1, 0, limit, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
}

func release(buf []byte) {
	_ = syscall.Munmap(buf) // fails only for a range that isn't mapped
}
