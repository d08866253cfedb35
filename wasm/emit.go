package wasm

import (
	"errors"
	"fmt"
	"slices"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/transforms"
	"github.com/waybill-go/waybill/wasm/internal/abi"
)

// What the host spends on a header and on an output, besides their bytes.
const (
	headerCharge = 40
	outputCharge = 96
)

// emit is the host function abi.Emit: (address). It copies an output of the current message.
func (in *instance) emit(stack []uint64) {
	switch {
	case in.module.kind == Matcher:
		in.abort(errors.New("the module emitted an output, which only a transform may: its manifest lacks kind=transform"))
	case len(in.batch) == 0:
		in.abort(errors.New("the module emitted an output without a message"))
	case in.cursorStrayed():
		in.abort(fmt.Errorf("the module emitted an output with its cursor at %d, where %d was expected", abi.Cursor(in.head()), in.current))
	}
	in.outputs++
	if in.outputs > in.module.cfg.MaxOutputs {
		in.abort(exceeded("MaxOutputs", in.module.cfg.MaxOutputs))
	}
	var e abi.Emitted
	if err := e.Decode(in.mustRead(0, uint64(in.memory.Size())), uint32(stack[0])); err != nil {
		in.abort(err)
	}
	input, c := &in.batch[in.current], in.out
	in.charge(input, &e)

	// A forbidden topic fails the message without stopping the guest, which has broken no rule
	// of the ABI and needs no new instance.
	i := c.first + in.current
	topic, allowed := c.topic(e.Topic)
	if c.results[i].Err != nil {
		return
	}
	if !allowed {
		c.fail(i, fmt.Errorf("%w: %.300q", transforms.ErrForbiddenTopic, e.Topic))
		return
	}
	output := transforms.Output{Topic: topic, Key: slices.Clip(input.Key), Value: slices.Clip(input.Value), Headers: in.copyHeaders(input, &e)}
	if !e.KeepKey {
		output.Key, output.NoKey = c.bytes.clone(e.Key), e.Key == nil
	}
	if !e.KeepValue {
		output.Value = c.bytes.clone(e.Value)
	}
	c.add(i, &output)
}

// charge counts an output against MaxOutputBytes, before anything is copied. Kept parts count
// too, since each output of them is sent.
func (in *instance) charge(input *broker.Message, e *abi.Emitted) {
	inputHeaders := int64(headerCharge * len(input.Headers))
	for _, h := range input.Headers {
		inputHeaders += int64(len(h.Key) + len(h.Value))
	}
	left := int64(in.module.cfg.MaxOutputBytes) + int64(len(input.Key)+len(input.Value)) + inputHeaders - in.outputBytes

	size := int64(len(e.Topic)) + int64(len(e.Key)) + int64(len(e.Value)) + headerCharge*int64(e.Headers())
	if e.KeepKey {
		size += int64(len(input.Key))
	}
	if e.KeepValue {
		size += int64(len(input.Value))
	}
	if e.KeepHeaders {
		size += inputHeaders
	}
	for i := 0; i < e.Headers() && size <= left; i++ {
		name, value, err := e.Header(i)
		if err != nil {
			in.abort(err)
		}
		size += int64(len(name)) + int64(len(value))
	}
	if size > left {
		in.abort(exceeded("MaxOutputBytes", in.module.cfg.MaxOutputBytes))
	}
	in.outputBytes += size
	in.out.held += outputCharge + int(size)
}

func (in *instance) copyHeaders(input *broker.Message, e *abi.Emitted) []broker.Header {
	var kept []broker.Header
	if e.KeepHeaders {
		kept = slices.Clip(input.Headers)
	}
	if e.Headers() == 0 {
		return kept
	}
	headers := in.out.headers.take(len(kept) + e.Headers())
	own := headers[copy(headers, kept):]
	for i := range own {
		name, value, _ := e.Header(i) // charge has checked it
		own[i] = broker.Header{Key: in.headerNames.intern(name), Value: in.out.bytes.clone(value)}
	}
	return headers
}

// topic returns the request's own string for a topic, and whether an output may name it.
func (c *collector) topic(name []byte) (topic string, allowed bool) {
	for _, topic := range c.topics {
		if topic == string(name) {
			return topic, true
		}
	}
	return "", len(name) == 0
}
