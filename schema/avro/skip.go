package avro

import (
	"strconv"

	"github.com/waybill-go/waybill/schema/internal/codec"
)

// A step passes over one value. Steps lie side by side, so that a scalar takes no call and no look at its node.
type step struct {
	op   op
	size int // for opFixed
	node *node
	name string // if the value is a field
}

type op uint8

const (
	opSized op = iota
	opVarint
	opFixed
	opUnion
	opEmpty
	opOther
)

func stepFor(n *node, name string) step {
	s := step{op: opOther, node: n, name: name}
	switch {
	case n.verify != nil || n.logical == bigDecimal:
	case n.empties > 0:
		s.op = opEmpty
	case n.kind == kindString || n.kind == kindBytes:
		s.op = opSized
	case n.kind == kindInt || n.kind == kindLong || n.kind == kindEnum:
		s.op = opVarint
	case n.kind == kindUnion:
		s.op = opUnion
	case n.kind < kindArray:
		s.op, s.size = opFixed, n.size+fixedSizes[n.kind]
	}
	return s
}

var fixedSizes = [kindArray]int{kindBoolean: 1, kindFloat: 4, kindDouble: 8}

func (n *node) setSteps() {
	n.steps = nil
	for _, f := range n.fields {
		n.steps = append(n.steps, stepFor(f.node, f.name))
	}
	if n.items != nil {
		n.steps = append(n.steps, stepFor(n.items, ""))
	}
	for _, branch := range n.branches {
		s := stepFor(branch, "")
		if branch.kind == kindNull {
			s.op = opFixed // its index has taken a byte
		}
		n.steps = append(n.steps, s)
	}
}

// check refuses data that isn't one whole value within the limits. It doesn't look into scalars, except to verify them.
func check(root *node, data []byte) error {
	r := newReader(data)
	_, err := r.skip([]step{stepFor(root, "")}, 1, 0)
	return r.finish(err)
}

// skip takes the steps so many times, inside depth objects and arrays. With an error it returns which time failed.
func (r *reader) skip(steps []step, times, depth int) (int, error) {
	data, pos := r.data, r.pos
	for time := range times {
		for i := range steps {
			s := &steps[i]
		again:
			// The usual values: short strings, small integers, floats, and the first 64 branches.
			if uint(pos) < uint(len(data)) {
				switch c := int(data[pos]); s.op {
				case opSized:
					if end := pos + 1 + c>>1; c&0x81 == 0 && end <= len(data) {
						pos = end
						continue
					}
				case opVarint:
					end := pos + 1
					for ; c >= 0x80 && end < len(data); end++ {
						c = int(data[end])
					}
					if c < 0x80 && end-pos < 10 {
						pos = end
						continue
					}
				case opFixed:
					if s.size <= len(data)-pos {
						pos += s.size
						continue
					}
				case opUnion:
					if branches := s.node.steps; c&0x81 == 0 && c>>1 < len(branches) {
						s, pos = &branches[c>>1], pos+1
						goto again
					}
				}
			}
			r.pos = pos
			if err := r.skipOne(s, depth); err != nil {
				if name := steps[i].name; name != "" {
					err = codec.In(name, err)
				}
				return time, err
			}
			pos = r.pos
		}
	}
	r.pos = pos
	return 0, nil
}

func (r *reader) skipOne(s *step, depth int) (err error) {
	switch n := s.node; {
	case s.op == opSized:
		_, err = r.sized()
	case s.op == opVarint:
		_, err = r.long()
	case s.op == opFixed:
		_, err = r.take(int64(s.size))
	case s.op == opUnion:
		var i int
		if i, err = r.choice(len(n.steps), errBranch); err == nil {
			err = r.skipOne(&n.steps[i], depth)
		}
	case n.verify != nil:
		start := r.pos
		if _, err = r.skip(n.steps, 1, depth); err == nil {
			err = n.verify(r.data[start:r.pos])
		}
	case n.logical == variableDecimal || n.logical == bigDecimal:
		_, _, err = r.decimal(n)
	case s.op == opEmpty && depth+n.height <= codec.MaxDepth:
		err = r.spend(n.empties)
	case s.op == opEmpty || depth >= codec.MaxDepth:
		err = errDeep
	case n.kind == kindRecord:
		_, err = r.skip(n.steps, 1, depth+1)
	case n.kind == kindArray:
		err = r.skipArray(n, depth+1)
	default:
		err = r.skipMap(n, depth+1)
	}
	return err
}

func (r *reader) skipArray(n *node, depth int) error {
	steps := n.steps
	if item := n.items; steps[0].op == opOther && item.kind == kindRecord && item.logical == plain && item.verify == nil && depth < codec.MaxDepth {
		steps, depth = item.steps, depth+1 // saves two calls for each item
	}
	for end, done := 0, 0; ; {
		count, err := r.block(&end)
		if count == 0 || err != nil {
			return err
		}
		if i, err := r.skip(steps, count, depth); err != nil {
			return codec.In(strconv.Itoa(done+i), err)
		}
		done += count
	}
}

func (r *reader) skipMap(n *node, depth int) error {
	for end := 0; ; {
		count, err := r.block(&end)
		if count == 0 || err != nil {
			return err
		}
		for range count {
			key, err := r.sized()
			if err != nil {
				return err
			}
			if _, err := r.skip(n.steps, 1, depth); err != nil {
				return inMember(key, err)
			}
		}
	}
}

// inMember is codec.In for a name that comes from a message, and so may be very long.
func inMember(name []byte, err error) error { return codec.In(string(name[:min(len(name), 300)]), err) }
