package guest

import (
	"slices"
	"unsafe"
)

// An Output is a message to send.
type Output struct {
	// Topic is one that the host allows, or empty for the pipe's own.
	Topic string
	// Key is nil for the input's key, which keeps an order's events in order. NoKey sends none.
	Key   []byte
	NoKey bool
	// Value is nil for a tombstone.
	Value   []byte
	Headers []Header
}

// Copy returns an output with m's key, value and headers, for a transform to change. It keeps
// the parts that [Omit] left out too. Assigning or appending to any part changes only this output.
// The bytes are m's own, so clone them before writing into them.
func Copy(m *Message) Output {
	headers := slices.Clone(m.Headers)
	for i := range headers {
		headers[i].Value = slices.Clip(headers[i].Value)
	}
	return Output{Key: slices.Clip(m.Key), Value: slices.Clip(m.Value), Headers: headers}
}

// RegisterTransform makes transform the module's function. Call it once, from an init function,
// in place of [Register], which says how the arguments are decoded.
//
// The outputs are sent in their order, and may share bytes with m. With none, the message is
// dropped. If transform returns an error or panics, the message fails and nothing is sent.
func RegisterTransform[A any](transform func(m *Message, args A) ([]Output, error), options ...Option) {
	register(newTransform(transform, hostEmit, options))
}

func newTransform[A any](transform func(*Message, A) ([]Output, error), emit func(keep uint32, o Output), options []Option) *program {
	var p *program
	p = newProgram(func(m *Message, args A) (Verdict, error) {
		p.markOmitted(m)
		outputs, err := transform(m, args)
		if err != nil {
			return Verdict{}, err
		}
		for _, o := range outputs {
			emit(keptParts(o))
		}
		return Verdict{}, nil
	}, options)
	p.add("kind", "transform")
	return p
}

// placeholder stands for an omitted value, and as a header's value for the omitted headers. It is
// known by its address, so it works however it gets into an output.
var placeholder = slices.Clip(make([]byte, 0, 1))

func isPlaceholder(data []byte) bool {
	return len(data) == 0 && unsafe.SliceData(data) == unsafe.SliceData(placeholder)
}

// markOmitted puts placeholders in m. A key needs none, since an output's nil Key is the input's.
func (p *program) markOmitted(m *Message) {
	if p.omitsValue {
		m.Value = placeholder
	}
	if p.omitsHeaders {
		p.headers = append(p.headers[:0], Header{Value: placeholder})
		m.Headers = slices.Clip(p.headers)
	}
}

// keptParts returns the parts that the host takes from the input, and the rest of o. A part that
// the transform was given is never kept that way: it may have been changed in place.
func keptParts(o Output) (keep uint32, rest Output) {
	switch {
	case o.NoKey:
		o.Key = nil
	case o.Key == nil:
		keep |= keepKey
	}
	if isPlaceholder(o.Value) {
		keep |= keepValue
	}
	if omitted := func(h Header) bool { return isPlaceholder(h.Value) && h.Key == "" }; slices.ContainsFunc(o.Headers, omitted) {
		keep |= keepHeaders
		o.Headers = slices.DeleteFunc(slices.Clone(o.Headers), omitted)
	}
	return keep, o
}
