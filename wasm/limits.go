package wasm

import (
	"time"

	"github.com/waybill-go/waybill/wasm/internal/abi"
)

// A messageUsage is the time and output that the current message has used. Each message of a
// batch has its own Timeout, MaxOutputs and MaxOutputBytes.
type messageUsage struct {
	current  int       // the message's index in the batch
	deadline time.Time // zero until the guest first calls the host, so that a quick batch reads no clock
	written  int       // bytes of payload, error text and log

	// What a transform has emitted.
	outputs     int
	outputBytes int64
}

// beginMessage makes message i the current one, and resets the usage.
func (in *instance) beginMessage(i int) {
	in.messageUsage = messageUsage{current: i}
	in.stderrStart = in.stderrStart[:0]
	in.logPanicText()
	in.value.release()
}

// followCursor begins the message at the guest's cursor, if the guest has moved on. It ignores
// a cursor that went back or left the batch: otherwise a guest could reset its own time limit
// for ever.
func (in *instance) followCursor() {
	if len(in.batch) == 0 {
		return
	}
	if cursor := abi.Cursor(in.head()); cursor < uint32(len(in.batch)) && int(cursor) > in.current {
		in.beginMessage(int(cursor))
	}
}

// cursorStrayed reports whether the guest's cursor went back or left the batch.
func (in *instance) cursorStrayed() bool {
	return len(in.batch) > 0 && abi.Cursor(in.head()) != uint32(in.current)
}

// abortIfStopped aborts the guest if the message is out of time, or the caller or Close has
// given up waiting.
func (in *instance) abortIfStopped() {
	in.followCursor()
	if err := in.Err(); err != nil {
		in.abort(err)
	}
}

// Err returns an error if work on the current message must stop. Its first call for a message
// starts that message's clock. An XPath evaluation polls it as its xmldoc.Limits.Stop.
func (in *instance) Err() error {
	if err := in.module.interrupted(in.caller); err != nil {
		return err
	}
	if timeout := in.module.cfg.Timeout; in.deadline.IsZero() {
		now := in.started.Add(time.Since(in.started)) // reads one clock, where time.Now reads two
		in.deadline = now.Add(timeout)
		if in.out != nil && in.current > 0 && in.out.batchOverran(now) {
			return errOverran
		}
	} else if time.Until(in.deadline) <= 0 {
		return exceeded("Timeout", timeout)
	}
	return nil
}

// abort stops the guest from inside a host function, and doesn't return. wazero recovers the
// panic and fails the call, and callError then reports cause.
func (in *instance) abort(cause error) {
	in.aborted = cause
	panic(cause)
}

// sleep waits for d, but no longer than the message may run.
func (in *instance) sleep(d time.Duration) {
	timer := time.NewTimer(min(d, time.Until(in.deadline)))
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-in.caller.Done():
	case <-in.module.pool.stopping:
	}
	in.abortIfStopped()
}

// stackOverflow is the host function meter.Overflow.
func (in *instance) stackOverflow([]uint64) {
	in.abort(exceeded("MaxCallDepth", in.module.cfg.MaxCallDepth))
}

// addTableEntries is the host function meter.AddTableEntries.
func (in *instance) addTableEntries(stack []uint64) {
	entries, limit := uint32(stack[0]), in.module.cfg.MaxTableEntries
	if int64(entries) > int64(limit-in.tableEntries) {
		in.outOfSpace = true
		in.abort(exceeded("MaxTableEntries", limit))
	}
	in.tableEntries += int(entries)
}

// outOfMemory aborts a guest that asks for more than MaxMemoryBytes. If memory.grow just
// failed, the error would be the guest's own crash, and wouldn't name the limit.
func (in *instance) outOfMemory() {
	in.outOfSpace = true
	in.abort(exceeded("MaxMemoryBytes", in.module.cfg.MaxMemoryBytes))
}
