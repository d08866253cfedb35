package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/waybill-go/waybill/internal/wait"
	"github.com/waybill-go/waybill/test/chaos/client"
	"github.com/waybill-go/waybill/test/chaos/history"
	"github.com/waybill-go/waybill/test/process"
)

const (
	// clientArg makes this program a client.
	clientArg = "client"
	// stopTimeout is well above the sum of a client's own time-outs.
	stopTimeout = 90 * time.Second
)

// A clientProcess is one client, through all its restarts.
type clientProcess struct {
	target
	clientSlot
	trial *trial

	process *process.Process // nil while it is meant to be away
	input   io.WriteCloser
	cmd     *exec.Cmd
}

func (c *clientProcess) startAfter(ctx context.Context, delay time.Duration) error {
	if err := wait.Sleep(ctx, delay); err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	c.cmd = exec.Command(self, clientArg)
	if c.input, err = c.cmd.StdinPipe(); err != nil {
		return err
	}
	if c.process, err = process.Start(c.cmd, filepath.Join(c.trial.dir, c.name+".log")); err != nil {
		return err
	}
	return json.NewEncoder(c.input).Encode(c.trial.spec(c))
}

// sendCommands gives the commands, with a pause between them.
func (c *clientProcess) sendCommands(ctx context.Context, pause time.Duration, commands ...client.Command) error {
	for i, command := range commands {
		if i > 0 {
			if err := wait.Sleep(ctx, pause); err != nil {
				return err
			}
		}
		_ = json.NewEncoder(c.input).Encode(command) // it fails after a crash, which revive records
	}
	return nil
}

// restartIfCrashed records a crash, if there was one, and starts the client again.
func (c *clientProcess) restartIfCrashed(ctx context.Context) error {
	select {
	case <-c.process.Exited():
		c.recordCrash("ended unasked")
		return c.startAfter(ctx, 0)
	default:
		return nil
	}
}

func (c *clientProcess) kill() {
	if c.process != nil {
		c.process.Kill()
		c.process = nil
	}
}

// stop asks for an orderly shutdown, and waits for it.
func (c *clientProcess) stop(ctx context.Context) {
	defer c.kill()
	c.input.Close()
	select {
	case <-c.process.Exited():
		if !c.cmd.ProcessState.Success() {
			c.recordCrash("failed")
		}
	case <-time.After(stopTimeout):
		c.recordCrash("didn't stop")
		if c.process.Signal(syscall.SIGQUIT) == nil { // for its stacks
			c.process.Wait()
		}
	case <-ctx.Done():
	}
}

func (c *clientProcess) recordCrash(how string) {
	c.trial.recorder.Record(history.Event{Kind: history.Crashed, Text: fmt.Sprintf("%s %s; see %[1]s.log", c.name, how)})
}
