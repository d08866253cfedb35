//go:build unix

package process

import "syscall"

// Pause freezes the process until Continue or Kill.
func (p *Process) Pause() error { return p.Signal(syscall.SIGSTOP) }

// Continue ends a Pause.
func (p *Process) Continue() error { return p.Signal(syscall.SIGCONT) }
