package protobuf

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"sync"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/waybill-go/waybill/schema/internal/codec"
)

// An encoder writes fields in the order of their numbers, and a map in the order of its keys. So one value
// has one encoding, however it was given, and a key that has a schema always goes to the same partition.
type encoder struct {
	spans   []span // a stack
	scratch []byte
	// halfSurrogates says that the JSON text has an escape which its decoder turns into U+FFFD.
	halfSurrogates bool
}

// A span is where a field, or an entry of a map, lies in the output. It is empty for a field that is unset.
type span struct {
	rank       uint64 // the field's number, or the key's rank
	key        []byte
	start, end int
}

var encoders = sync.Pool{New: func() any { return new(encoder) }}

func newEncoder() *encoder { return encoders.Get().(*encoder) }

func (e *encoder) release() {
	if cap(e.spans) <= maxPooled && cap(e.scratch) <= maxPooled {
		e.spans = e.spans[:0]
		encoders.Put(e)
	}
}

// pop takes off the spans from base on. They are valid until the next is added.
func (e *encoder) pop(base int) []span {
	spans := e.spans[base:]
	e.spans = e.spans[:base]
	return spans
}

func compareSpans(a, b span) int {
	if a.rank != b.rank {
		return cmp.Compare(a.rank, b.rank)
	}
	return bytes.Compare(a.key, b.key)
}

// sort puts adjacent spans of out in order, and returns one that occurs twice, or nil.
func (e *encoder) sort(out []byte, spans []span) (twice *span) {
	if !slices.IsSortedFunc(spans, compareSpans) {
		start := spans[0].start
		slices.SortStableFunc(spans, compareSpans)
		e.scratch = e.scratch[:0]
		for _, s := range spans {
			e.scratch = append(e.scratch, out[s.start:s.end]...)
		}
		copy(out[start:], e.scratch)
	}
	for i := 1; i < len(spans); i++ {
		if spans[i].rank == spans[i-1].rank && bytes.Equal(spans[i].key, spans[i-1].key) {
			return &spans[i]
		}
	}
	return nil
}

// checkPresence refuses sorted fields that lack a required one, or that have two members of a oneof.
func (m *message) checkPresence(spans []span) error {
	for _, f := range m.required {
		i, found := slices.BinarySearchFunc(spans, span{rank: uint64(f.number)}, compareSpans)
		if !found || spans[i].start == spans[i].end {
			return codec.In(f.name, errRequired)
		}
	}
	if m.oneofs == 0 {
		return nil
	}
	set := make([]*field, 0, 8)
	for _, s := range spans {
		f := m.field(protowire.Number(s.rank))
		if f.oneof == 0 || s.start == s.end {
			continue
		}
		for _, other := range set {
			if other.oneof == f.oneof && other != f {
				return codec.In(f.name, fmt.Errorf("%s is set too, and both are in the oneof %s", other.name, f.desc.ContainingOneof().Name()))
			}
		}
		set = append(set, f)
	}
	return nil
}
