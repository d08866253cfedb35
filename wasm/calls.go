package wasm

import (
	"errors"
	"fmt"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/wasm/internal/abi"
)

// This file calls the guest's exports, as docs/abi.md specifies them.

// head returns the first bytes of the batch, which hold the cursor and the output. It can't
// fail once a batch is written, because a guest's memory never shrinks.
func (in *instance) head() []byte { return in.mustRead(uint64(in.buffer), abi.HeadSize) }

// ask calls an export that returns a span, and returns the bytes there. They are empty if the
// guest lacks that export.
func (in *instance) ask(export string) ([]byte, error) {
	fn := in.guest.ExportedFunction(export)
	if fn == nil {
		return nil, nil
	}
	in.beginMessage(0)
	span, err := in.call(fn, 0)
	if err != nil {
		return nil, err
	}
	return in.read(abi.Unpack(span))
}

// writeBatch copies a batch of size bytes into the guest's buffer. If that is too small, it
// first asks the guest for a larger one.
func (in *instance) writeBatch(args []byte, batch []broker.Message, size int) error {
	in.beginMessage(0)
	if uint32(size) > in.capacity {
		// Double the size, so that a guest that never frees its old buffers uses at
		// most twice the memory of the largest.
		capacity := uint32(max(size, min(2*int(in.capacity), in.module.cfg.MaxBatchBytes)))
		// The function isn't cached, because wazero would keep the largest stack that it has needed.
		address, err := in.call(in.guest.ExportedFunction(abi.Reserve), uint64(capacity))
		if err != nil {
			return err
		}
		in.buffer, in.capacity = uint32(address), capacity
	}
	buf, err := in.read(in.buffer, uint32(size))
	if err != nil {
		return err
	}
	in.module.omit.Encode(buf, args, batch)
	in.batch = batch
	return nil
}

// judgeFrom runs the guest from the message at index from, until its next hit or the end of
// the batch. After a hit or an error, in.current is the index of that message.
func (in *instance) judgeFrom(from int) (status abi.Status, output []byte, err error) {
	in.beginMessage(from)
	abi.Seek(in.head(), from)
	result, err := in.call(in.judge, 0)
	if err != nil {
		return 0, nil, err
	}
	status, want := abi.Status(result), in.current
	switch {
	case status > abi.BadArguments:
		return 0, nil, in.markBroken(fmt.Errorf("the module returned the unknown status %d", status))
	case status == abi.Matched && in.module.kind == Transform:
		return 0, nil, in.markBroken(errors.New("the module returned the status 1, which only a matcher may"))
	case status == abi.Done:
		want = len(in.batch)
	case status != abi.BadArguments && len(in.batch) == 0:
		return 0, nil, in.markBroken(errors.New("the module gave a verdict without a message"))
	}
	if cursor := abi.Cursor(in.head()); cursor != uint32(want) {
		return 0, nil, in.markBroken(fmt.Errorf("the module left its cursor at %d, where %d was expected", cursor, want))
	}
	if address, length := abi.Output(in.head()); status != abi.Done && length != abi.Nil {
		output, err = in.read(address, length)
		if err == nil {
			err = in.countOutput(len(output))
		}
	}
	return status, output, err
}
