package wasm

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/transforms"
)

var _ transforms.Transform = (*Module)(nil)

// Transform implements [transforms.Transform]. A message on which the module traps or exceeds
// a limit has a Result with an error, a [*LimitError] in the second case. That error starts
// with the first digits of the module's hash, and only a Timeout is Temporary.
//
// It returns early, after a whole message, once it holds a few MiB of output or has run for about
// 100 ms. If ctx ends, the module is stopped within milliseconds.
func (m *Module) Transform(ctx context.Context, req transforms.Request) ([]transforms.Result, error) {
	out := &collector{sha256: m.sha256, topics: req.Topics, results: make([]transforms.Result, len(req.Messages)), started: time.Now()}
	r := run{module: m, messages: req.Messages, args: req.Args, out: out}
	if err := r.as(ctx, Transform); err != nil {
		return nil, err
	}
	return out.results[:r.next:r.next], nil
}

// The budget of one Transform. It ends with the batch that passes it, unless that batch
// passes it alone: the guest is then stopped at its next message.
const (
	callTime  = 100 * time.Millisecond
	callBytes = 4 << 20
)

// errOverran stops a guest between two messages. No message fails.
var errOverran = errors.New("the batch has used the budget of the call")

// A collector holds the results of one Transform.
type collector struct {
	sha256  string
	topics  []string
	results []transforms.Result

	outputs []transforms.Output // the latest block of them, which the results point into
	headers arena[broker.Header]
	bytes   arena[byte]

	started time.Time
	held    int // bytes of output, including any that was discarded

	// The batch in progress.
	first        int // the index of its first message in the request
	batchStarted time.Time
	heldBefore   int
}

func (c *collector) hasEnough() bool { return c.held >= callBytes || time.Since(c.started) >= callTime }

func (c *collector) beginBatch(first int) {
	c.first, c.batchStarted, c.heldBefore = first, time.Now(), c.held
}

// batchCost returns the share of the budget that the batch has used.
func (c *collector) batchCost(now time.Time) float64 {
	return max(float64(c.held-c.heldBefore)/callBytes, float64(now.Sub(c.batchStarted))/float64(callTime))
}

func (c *collector) batchOverran(now time.Time) bool { return c.batchCost(now) >= 1 }

// endBatch tells p the cost of the messages before next.
func (c *collector) endBatch(p *pace, next int) {
	if done := next - c.first; done > 0 {
		p.measure(c.batchCost(time.Now()) / float64(done))
	}
}

// add appends an output to the result of message i, which is the latest to have any.
func (c *collector) add(i int, output *transforms.Output) {
	result := &c.results[i]
	count := len(result.Outputs) + 1
	if len(c.outputs) == cap(c.outputs) {
		size := max(2*count, min(len(c.results)+cap(c.outputs), 4*batchMessages))
		c.outputs = append(make([]transforms.Output, 0, size), result.Outputs...)
	}
	c.outputs = append(c.outputs, *output)
	end := len(c.outputs)
	result.Outputs = c.outputs[end-count : end : end]
}

// discard forgets the results of the messages in a range, so that they can run again.
func (c *collector) discard(from, to int) { clear(c.results[from:to]) }

// fail discards the outputs of message i. Its first error is the one that counts.
func (c *collector) fail(i int, err error) {
	if c.results[i].Err != nil {
		return
	}
	c.results[i] = transforms.Result{Err: withHash(c.sha256, err), Temporary: isTimeout(err)}
}

// A pace keeps a slow or prolific transform's batches small, because stopping a guest in the
// middle of one costs a new instance. The zero pace allows full batches.
type pace struct{ fewer atomic.Int32 }

func (p *pace) batchMessages() int { return batchMessages - int(p.fewer.Load()) }

// measure sizes later batches to a quarter of the budget, given the share that a message takes.
func (p *pace) measure(messageCost float64) {
	count := max(1, min(0.25/messageCost, batchMessages))
	p.fewer.Store(batchMessages - int32(count))
}
