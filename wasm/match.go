package wasm

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/wasm/internal/abi"
)

// The size of a batch. It fits in the processor's cache, and is quick enough that
// other calls don't wait long for an instance. Larger batches are no faster.
const (
	batchMessages = 256
	batchBytes    = 128 << 10
)

// A matchRun is the state of one Module.Match. It cuts the request into batches, runs each on
// an instance, and collects the hits.
type matchRun struct {
	module *Module
	req    matchers.Request

	next         int  // the first message without a verdict
	retry        bool // message next ran out of space, and is tried again alone on a new instance
	hits         []matchers.Hit
	payloadBytes int // how much larger the payloads in hits are than their messages
}

func (r *matchRun) run(ctx context.Context) error {
	cfg := &r.module.cfg
	if abi.HeadSize+len(r.req.Args) > cfg.MaxBatchBytes {
		return fmt.Errorf("matcher arguments: %w", exceeded("MaxBatchBytes", cfg.MaxBatchBytes))
	}
	for {
		if err := r.module.interrupted(ctx); err != nil {
			return err
		}
		if count, size := r.nextBatch(); size > cfg.MaxBatchBytes {
			r.fail(r.next, exceeded("MaxBatchBytes", cfg.MaxBatchBytes))
		} else if err := r.judgeBatch(ctx, count, size); err != nil {
			return err
		}
		if r.finished() {
			return nil
		}
	}
}

func (r *matchRun) finished() bool {
	return r.next == len(r.req.Messages) || r.req.First && len(r.hits) > 0
}

// nextBatch returns the number of messages in the next batch, and its size in bytes. The size
// is over MaxBatchBytes only if a single message is too large.
func (r *matchRun) nextBatch() (count, size int) {
	maxCount := batchMessages
	switch {
	case r.retry:
		maxCount = 1
	case r.req.First:
		// Messages after the first hit are copied for nothing, so start with small
		// batches and let them grow.
		maxCount = min(maxCount, 4+2*r.next)
	}
	size = abi.HeadSize + len(r.req.Args)
	maxSize := min(size+batchBytes, r.module.cfg.MaxBatchBytes)
	for rest := r.req.Messages[r.next:]; count < min(maxCount, len(rest)); count++ {
		grown := size + r.module.omit.Size(&rest[count])
		if count > 0 && grown > maxSize {
			break
		}
		size = grown
	}
	return count, size
}

// judgeBatch runs one batch. It stops early at a message that breaks the instance, and the
// next batch goes on from there. Its error fails the whole request.
func (r *matchRun) judgeBatch(ctx context.Context, count, size int) error {
	in, err := r.module.acquire(ctx, r.retry)
	if err != nil {
		return err
	}
	defer r.module.pool.release(in)

	first, isRetry := r.next, r.retry
	r.retry = false
	err = in.writeBatch(r.req.Args, r.req.Messages[first:first+count], size)
	for err == nil {
		var status abi.Status
		var output []byte
		if status, output, err = in.judgeFrom(r.next - first); err != nil {
			break
		}
		switch status {
		case abi.Done:
			r.next = first + count
		case abi.Matched:
			r.record(matchers.Hit{Index: first + in.current, Payload: bytes.Clone(output)})
		case abi.Failed:
			r.fail(first+in.current, errors.New(printable(output)))
		case abi.BadArguments:
			return fmt.Errorf("matcher arguments: %s", printable(output))
		}
		if limit := r.module.cfg.MaxMemoryBytes; r.payloadBytes > limit {
			return fmt.Errorf("the payloads of one request: %w", exceeded("MaxMemoryBytes", limit))
		}
		if r.next == first+count || r.finished() {
			return nil
		}
	}

	switch cause := r.module.interrupted(ctx); {
	case cause != nil:
		return cause
	case count == 0:
		return err
	case in.outOfSpace && !isRetry:
		// The batch or earlier messages may have used up the space. Try the message
		// alone, so that its verdict doesn't depend on its neighbours.
		r.next, r.retry = first+in.current, true
	default:
		r.fail(first+in.current, err)
	}
	return nil
}

func (r *matchRun) fail(i int, err error) { r.record(matchers.Hit{Index: i, Err: err}) }

func (r *matchRun) record(hit matchers.Hit) {
	r.hits = append(r.hits, hit)
	r.payloadBytes += max(0, len(hit.Payload)-r.req.Messages[hit.Index].Size())
	r.next = hit.Index + 1
}
