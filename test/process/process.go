// Package process runs the servers that tests need.
package process

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"time"

	"github.com/waybill-go/waybill/internal/wait"
)

// A Process is a running server.
type Process struct {
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

// Start starts cmd, with its output appended to the file log.
func Start(cmd *exec.Cmd, log string) (*Process, error) {
	out, err := os.OpenFile(log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer out.Close()
	cmd.Stdout, cmd.Stderr = out, out
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &Process{cmd, log, make(chan struct{})}
	go func() {
		defer close(p.exited)
		_ = cmd.Wait() // its log says why
	}()
	return p, nil
}

// Await returns once ready succeeds. If the server exits or takes two minutes,
// it is killed, and the error has the end of its log.
func (p *Process) Await(ctx context.Context, ready func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	for {
		attempt, cancel := context.WithTimeout(ctx, 5*time.Second)
		err := ready(attempt)
		cancel()
		if err == nil {
			return nil
		}
		select {
		case <-p.exited:
		default:
			if wait.Sleep(ctx, 100*time.Millisecond) == nil {
				continue
			}
		}
		p.Kill()
		log, _ := os.ReadFile(p.log)
		return fmt.Errorf("%s didn't come up: %w\n%s", p.cmd.Path, err, log[max(len(log)-4000, 0):])
	}
}

// Signal sends the process a signal.
func (p *Process) Signal(signal os.Signal) error { return p.cmd.Process.Signal(signal) }

// Wait returns when the process has exited.
func (p *Process) Wait() { <-p.exited }

// Exited is closed when the process has exited.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Kill ends the process without warning, and waits for that.
func (p *Process) Kill() {
	_ = p.Signal(os.Kill) // it fails if the process is gone already
	p.Wait()
}

// FreeAddresses returns n different loopback addresses that nothing listens on. Their
// ports lie below those of outgoing connections, one of which could otherwise take a
// port while its server starts or restarts.
func FreeAddresses(n int) (addresses []string, _ error) {
	const lowest, count = 10_000, 22_000
	for tries := 0; len(addresses) < n; tries++ {
		l, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", lowest+rand.N(count)))
		if err == nil {
			defer l.Close()
			addresses = append(addresses, l.Addr().String())
		} else if tries > 100*n {
			return nil, err
		}
	}
	return addresses, nil
}
