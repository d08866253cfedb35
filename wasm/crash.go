package wasm

import (
	"errors"
	"fmt"
	"strings"

	"github.com/waybill-go/waybill/wasm/internal/crash"
)

// An exitCode stops a guest that called proc_exit.
type exitCode uint32

func (c exitCode) Error() string { return fmt.Sprintf("the module exited with code %d", uint32(c)) }

// callError returns why a call of the guest failed with err: either a host function aborted
// it, or it trapped. A panic that the guest printed becomes the error, and isn't logged.
func (in *instance) callError(err error) error {
	cause, stack := crash.SplitTrap(err.Error())
	if abort, ok := errors.AsType[*crash.Abort](in.aborted); ok {
		return errors.New(printable(abort.Report(stack)))
	}
	_, exited := errors.AsType[exitCode](in.aborted)
	switch {
	case in.aborted != nil && !exited:
		return in.aborted
	case len(in.panicText) > 0:
		report := crash.Panic(string(in.panicText), stack)
		in.panicText = nil
		return errors.New(printable(report))
	case exited:
		cause = in.aborted.Error()
	default:
		cause = "the module trapped: " + cause
	}
	report := cause + stack.Where()
	if words := strings.TrimSpace(string(in.stderrStart)); words != "" {
		report += " (it wrote: " + words + ")"
	}
	return errors.New(printable(report))
}
