package wasm

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/wasm/internal/abi"
)

// The size of a batch. It fits in the processor's cache, and is quick enough that
// other calls don't wait long for an instance. Larger batches are no faster.
const (
	batchMessages = 256
	batchBytes    = 128 << 10
)

// A run is the state of one Match or Transform. It cuts the request into batches, runs each on
// an instance, and decides which message is to blame when an instance breaks.
type run struct {
	module   *Module
	messages []broker.Message
	args     []byte

	next       int     // the first message that isn't done
	retry      bool    // message next ran out of space, and is tried again alone on a new instance
	suspect    suspect // fails once the messages before it are done
	aloneUntil int     // the messages before this one each get a batch of their own

	// Of a matcher.
	firstHit     bool
	hits         []matchers.Hit
	payloadBytes int // how much larger the payloads in hits are than their messages

	// Of a transform.
	out *collector
}

// A suspect is the message that was at the cursor when an instance broke.
type suspect struct {
	index int
	err   error // nil if there is no suspect
	retry bool  // it gets another try on a new instance, instead of failing
	doubt bool  // the cursor may have lied, so it fails only if it does so alone
}

// as runs the request on a module that must be of that kind.
func (r *run) as(ctx context.Context, kind Kind) error {
	m := r.module
	if err := m.pool.enter(); err != nil {
		return err
	}
	defer m.pool.leave()
	if m.kind != kind {
		return fmt.Errorf("wasm: the module is a %s, and can't be used as a %s", m.kind, kind)
	}
	limit := m.cfg.MaxBatchBytes
	if abi.HeadSize+len(r.args) > limit {
		return fmt.Errorf("%s arguments: %w", kind, exceeded("MaxBatchBytes", limit))
	}
	for {
		if err := m.interrupted(ctx); err != nil {
			return err
		}
		if count, size := r.nextBatch(); size > limit {
			r.fail(r.next, exceeded("MaxBatchBytes", limit))
		} else if err := r.runBatch(ctx, count, size); err != nil {
			return err
		}
		r.settleSuspect()
		if r.finished() {
			return nil
		}
	}
}

func (r *run) finished() bool {
	if r.out != nil && r.next > 0 && r.suspect.err == nil && r.out.hasEnough() {
		return true
	}
	return r.next == len(r.messages) || r.firstHit && len(r.hits) > 0
}

// nextBatch returns the number of messages in the next batch, and its size in bytes. The size
// is over MaxBatchBytes only if a single message is too large.
func (r *run) nextBatch() (count, size int) {
	maxCount := r.module.pace.batchMessages()
	switch {
	case r.retry || r.next < r.aloneUntil:
		maxCount = 1
	case r.suspect.err != nil:
		maxCount = min(maxCount, r.suspect.index-r.next)
	case r.firstHit:
		// Messages after the first hit are copied for nothing, so start with small
		// batches and let them grow.
		maxCount = min(maxCount, 4+2*r.next)
	}
	size = abi.HeadSize + len(r.args)
	maxSize := min(size+batchBytes, r.module.cfg.MaxBatchBytes)
	for rest := r.messages[r.next:]; count < min(maxCount, len(rest)); count++ {
		grown := size + r.module.omit.Size(&rest[count])
		if count > 0 && grown > maxSize {
			break
		}
		size = grown
	}
	return count, size
}

// runBatch runs one batch. It stops early at a message that breaks the instance, and the
// next batch goes on from there. Its error fails the whole request.
func (r *run) runBatch(ctx context.Context, count, size int) error {
	in, err := r.module.acquire(ctx, r.retry)
	if err != nil {
		return err
	}
	defer r.module.pool.release(in)

	first, isRetry := r.next, r.retry
	r.retry = false
	if in.out = r.out; r.out != nil {
		r.out.beginBatch(first)
		defer func() { r.out.endBatch(&r.module.pace, r.next) }()
	}
	err = in.writeBatch(r.args, r.messages[first:first+count], size)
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
			if err := r.match(first+in.current, output); err != nil {
				return err
			}
		case abi.Failed:
			r.refuse(first+in.current, errors.New(cmp.Or(printable(output), "the module failed the message, and gave no reason")))
		case abi.BadArguments:
			return fmt.Errorf("%s arguments: %s", r.module.kind, printable(output))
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
	case errors.Is(err, errOverran):
		r.next = first + in.current
	default:
		// The batch or earlier messages may have used up the space. The message is then
		// tried alone, so that its result doesn't depend on its neighbours.
		r.blame(suspect{index: first + in.current, err: err, retry: in.outOfSpace && !isRetry}, first+count, in.cursorStrayed())
	}
	return nil
}

// blame decides what to run after an instance broke in a batch that ends at end.
//
// The cursor is in the memory of a guest that has just gone wrong. If a transform's were
// believed, the messages that it jumped over would be dropped without an error, or one that it
// went back to would be set aside. So the messages before the suspect run again, and then the
// suspect runs alone. If they don't pass, or the cursor is plainly wrong, each message runs alone.
// A Timeout isn't waited for twice, since it is Temporary and the caller tries again.
func (r *run) blame(s suspect, end int, strayed bool) {
	if r.out == nil {
		r.next, r.suspect = s.index, s
		return
	}
	r.out.discard(r.next, end)
	hasNeighbours := end-r.next > 1
	s.doubt = hasNeighbours && !isTimeout(s.err)
	if hasNeighbours && (strayed || r.suspect.err != nil) {
		r.aloneUntil, s = end, suspect{}
	}
	r.suspect = s
}

func (r *run) settleSuspect() {
	s := r.suspect
	if s.err == nil || s.index != r.next {
		return
	}
	r.suspect, r.retry = suspect{}, s.retry
	switch {
	case s.retry:
	case s.doubt:
		r.aloneUntil = s.index + 1
	default:
		r.fail(s.index, s.err)
	}
}

// fail fails message i for a trap or a limit.
func (r *run) fail(i int, err error) {
	if r.out == nil {
		err = withHash(r.module.sha256, err)
	}
	r.refuse(i, err)
}

// refuse fails message i. A matcher's error is left as the guest wrote it, for callers that compare it.
func (r *run) refuse(i int, err error) {
	if r.out != nil {
		r.out.fail(i, err)
	} else {
		r.hits = append(r.hits, matchers.Hit{Index: i, Err: err})
	}
	r.next = i + 1
}
