package protobuf

import (
	"math"
	"slices"
	"sync"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/waybill-go/waybill/schema/internal/codec"
)

// A decoder turns data into JSON. The wire may have a message's fields in any order and any number of times,
// so it first scans a message for each field's occurrences, and then writes them. Its slices are stacks.
type decoder struct {
	data        []byte
	limit       int          // of the output's length
	occurrences []occurrence // the first is no occurrence, and has the zero value of every type
	chains      []chain
	entries     []entry
}

type occurrence struct {
	value bits
	next  int32
	wire  protowire.Type
}

// A chain is the occurrences that make up a field. A message is all of its occurrences, merged.
type chain struct{ first, last int32 }

// maxPooled is the number of elements above which a stack isn't kept for the next value.
const maxPooled = 1 << 16

var decoders = sync.Pool{New: func() any { return new(decoder) }}

func (m *message) AppendJSON(dst, data []byte, path []string) ([]byte, error) {
	return m.appendJSON(dst, data, path, 1)
}

func (m *message) appendJSON(dst, data []byte, path []string, depth int) ([]byte, error) {
	if len(data) > math.MaxInt32 {
		return dst, errLarge
	}
	d := decoders.Get().(*decoder)
	d.data, d.limit, d.chains, d.entries = data, len(dst)+codec.MaxJSONBytes, d.chains[:0], d.entries[:0]
	d.occurrences = append(d.occurrences[:0], occurrence{}, occurrence{value: between(0, len(data))})
	out, err := d.message(dst, m, chain{1, 1}, path, depth)
	if err == nil && len(out) > d.limit {
		err = errLarge
	}
	d.data = nil
	if cap(d.occurrences) <= maxPooled {
		decoders.Put(d)
	}
	if err != nil {
		return dst, err
	}
	return out, nil
}

// after returns the occurrence that follows i in c, or 0.
func (d *decoder) after(i int32, c chain) int32 {
	if i == c.last {
		return 0
	}
	return d.occurrences[i].next
}

// last returns the value of a scalar.
func (d *decoder) last(c chain) bits { return d.occurrences[c.last].value }

// scan pushes a chain for each of m's fields, and returns them. If wanted isn't nil, only that field's is filled.
func (d *decoder) scan(m *message, parts chain, wanted *field) ([]chain, error) {
	base, count := len(d.chains), len(m.fields)+m.oneofs
	d.chains = slices.Grow(d.chains, count)[:base+count]
	chains := d.chains[base:]
	clear(chains)
	for part := parts.first; part != 0; part = d.after(part, parts) {
		at, end := d.occurrences[part].value.bounds()
		for data := d.data[:end]; at < end; {
			number, wire, value, next := readField(data, at)
			if next < 0 {
				return nil, errMalformed
			}
			at = next
			f := m.field(number)
			if f == nil || wanted != nil && f != wanted && (f.oneof == 0 || f.oneof != wanted.oneof) {
				continue
			}
			if !f.accepts(wire) {
				return nil, codec.In(f.name, errWireType)
			}
			if f.oneof != 0 {
				// After the fields' chains, each oneof has the index of the member that is set.
				set := &chains[len(m.fields)+f.oneof-1]
				if set.last != 0 && int(set.first) != f.index {
					chains[set.first] = chain{}
				}
				*set = chain{int32(f.index), 1}
			}
			c, i := &chains[f.index], int32(len(d.occurrences))
			if c.first == 0 {
				c.first = i
			} else {
				d.occurrences[c.last].next = i
			}
			c.last = i
			d.occurrences = append(d.occurrences, occurrence{value: value, wire: wire})
		}
	}
	return chains, nil
}
