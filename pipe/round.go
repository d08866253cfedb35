package pipe

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/footprint"
	"github.com/waybill-go/waybill/internal/headers"
	"github.com/waybill-go/waybill/internal/pipeext"
	"github.com/waybill-go/waybill/transforms"
)

// A round ends with the call of the transform that reaches either limit.
const (
	roundBytes = 4 << 20
	roundTime  = time.Second
)

// A round is finished messages whose outputs and dead letters are stored together.
type round struct {
	key   *heldKey // whose messages it has, or nil for fresh ones
	began time.Time
	bytes int

	inputs           []input
	outputs, letters []broker.Message
}

// spareRounds saves growing each round's slices anew.
var spareRounds = sync.Pool{New: func() any { return new(round) }}

func newRound(key *heldKey) *round {
	r := spareRounds.Get().(*round)
	r.key, r.began = key, time.Now()
	return r
}

// free may be called only once no backend reads the round's messages.
func (r *round) free() {
	clear(r.inputs)
	clear(r.outputs)
	*r = round{inputs: r.inputs[:0], outputs: r.outputs[:0]}
	spareRounds.Put(r)
}

// An input is a finished message. Its outputs, or its letter, follow those of the input before it.
type input struct {
	pipeext.Failure // Err is nil unless it has a letter
	start           extent
}

// An extent is how much a round has up to some input.
type extent struct{ outputs, letters, bytes int }

func (r *round) extent() extent { return extent{len(r.outputs), len(r.letters), r.bytes} }

// A load is what one write stores.
type load struct {
	outputs, letters []broker.Message
	bytes            int
}

// load returns that of the inputs in a range.
func (r *round) load(from, to int) load {
	before := func(i int) extent {
		if i == len(r.inputs) {
			return r.extent()
		}
		return r.inputs[i].start
	}
	start, end := before(from), before(to)
	return load{r.outputs[start.outputs:end.outputs], r.letters[start.letters:end.letters], end.bytes - start.bytes}
}

func (l load) isEmpty() bool { return len(l.outputs)+len(l.letters) == 0 }

// addOutputs adds m and its outputs to r, unless one of them can't be sent.
func (w *worker) addOutputs(ctx context.Context, r *round, m *broker.Message, outputs []transforms.Output, attempt int) error {
	all, size := r.outputs, footprint.Overhead
	for i := range outputs {
		o := &outputs[i]
		// The time is new, because with the old one retention could delete the output at once.
		all = append(all, broker.Message{Topic: cmp.Or(o.Topic, w.cfg.Topic), Key: o.Key, Value: o.Value, Headers: w.headersOf(m, o, i), Time: r.began})
		out := &all[len(all)-1]
		if o.NoKey {
			out.Key = nil
		} else if o.Key == nil {
			out.Key = m.Key
		}
		if o.Topic != "" && !slices.Contains(w.targets, o.Topic) {
			return fmt.Errorf("%w: %.300q", transforms.ErrForbiddenTopic, o.Topic)
		}
		if err := w.encode(ctx, m, out); err != nil {
			return err
		}
		if w.maxBytes > 0 && out.Size() > w.maxBytes {
			return fmt.Errorf("%w: an output has %d bytes, and the limit is %d", broker.ErrTooLarge, out.Size(), w.maxBytes)
		}
		size += footprint.Of(out)
	}
	r.inputs = append(r.inputs, input{pipeext.Failure{Message: m, Attempts: attempt}, r.extent()})
	r.outputs, r.bytes = all, r.bytes+size
	return nil
}

// headersOf returns the headers to send with o, which is m's output with this index.
func (w *worker) headersOf(m *broker.Message, o *transforms.Output, index int) []broker.Header {
	// A copy of a redriven message is for all groups of its new topic.
	own := without(o.Headers, headers.Redrive)
	id, has := m.Header(headers.OutboxID)
	if !has || w.cfg.Transform == nil {
		return own
	}
	if set, has := (&broker.Message{Headers: own}).Header(headers.OutboxID); has && !bytes.Equal(set, id) {
		return own
	}
	// An inbox drops repeats by this id, so each output needs its own, and the same in each repeat.
	id = fmt.Appendf(slices.Clip(id), "/%s/%d", w.cfg.Consumer.Group, index)
	return append(slices.Clip(without(own, headers.OutboxID)), broker.Header{Key: headers.OutboxID, Value: id})
}

// without returns the headers that have another name. It copies them only if that is fewer.
func without(all []broker.Header, name string) []broker.Header {
	named := func(h broker.Header) bool { return h.Key == name }
	if !slices.ContainsFunc(all, named) {
		return all
	}
	return slices.DeleteFunc(slices.Clone(all), named)
}

// addDeadLetter adds a failed message to r. Without a dead-letter topic it returns the error to stop with.
func (w *worker) addDeadLetter(r *round, f pipeext.Failure) error {
	if w.cfg.DeadLetterTopic == "" {
		return errorOf(f)
	}
	letter, err := w.host.DeadLetter(f)
	if err != nil {
		return err
	}
	letter.Time = r.began
	r.inputs = append(r.inputs, input{f, r.extent()})
	r.letters, r.bytes = append(r.letters, letter), r.bytes+footprint.Of(&letter)
	return nil
}

func errorOf(f pipeext.Failure) *Error { return &Error{*f.Message, f.Attempts, f.Err} }
