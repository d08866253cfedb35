package meter

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
)

// maxEntries limits the length of a vector. The runtime spends far more memory on an entry
// than the few bytes that declare it.
const maxEntries = 100_000

const (
	typeI32       = 0x7f
	typeV128      = 0x7b
	typeFuncRef   = 0x70
	typeExternRef = 0x6f
	typeFunc      = 0x60
	typeEmpty     = 0x40
)

// A reader decodes the WebAssembly binary format. After its first error it returns zeros, so a
// caller can read on and check once, with finish.
type reader struct {
	rest []byte
	err  error
}

func (r *reader) fail(format string, args ...any) {
	if r.err == nil {
		r.rest, r.err = nil, fmt.Errorf(format, args...)
	}
}

// finish returns the first error, or one for bytes that are left over.
func (r *reader) finish() error {
	if len(r.rest) > 0 {
		return errors.New("bytes follow its end")
	}
	return r.err
}

func (r *reader) bytes(n uint32) []byte {
	if uint64(n) > uint64(len(r.rest)) {
		r.fail("%w", io.ErrUnexpectedEOF)
		return nil
	}
	b := r.rest[:n:n]
	r.rest = r.rest[n:]
	return b
}

func (r *reader) byte() byte {
	if b := r.bytes(1); b != nil {
		return b[0]
	}
	return 0
}

// sized reads a length and then that many bytes.
func (r *reader) sized() []byte { return r.bytes(r.u32()) }

func (r *reader) u32() uint32 {
	v, n := binary.Uvarint(r.rest)
	if n <= 0 || n > binary.MaxVarintLen32 || v > math.MaxUint32 {
		r.fail("malformed integer")
		return 0
	}
	r.rest = r.rest[n:]
	return uint32(v)
}

// signed reads a signed integer of at most that many bits.
func (r *reader) signed(bits int) int64 {
	var v int64
	for shift := 0; shift < bits; shift += 7 {
		b := r.byte()
		if b >= 0x80 {
			v |= int64(b&0x7f) << shift
			continue
		}
		last := int64(int8(b<<1) >> 1)
		if excess := last >> min(bits-shift-1, 7); excess != 0 && excess != -1 {
			break
		}
		return v | last<<shift
	}
	r.fail("malformed integer")
	return 0
}

// count reads the length of a vector.
func (r *reader) count() uint32 {
	n := r.u32()
	if n > maxEntries || int(n) > len(r.rest) {
		r.fail("a vector of %d entries is too long", n)
		return 0
	}
	return n
}

// index reads an index and checks that it is below n. what names its kind in the error.
func (r *reader) index(what string, n int) uint32 {
	i := r.u32()
	if uint64(i) >= uint64(n) {
		r.fail("%s %d does not exist", what, i)
		return 0
	}
	return i
}

func (r *reader) valueType() byte {
	t := r.byte()
	if !isNumberType(t) && !isRefType(t) {
		r.fail("unsupported value type %#x", t)
	}
	return t
}

func (r *reader) refType() byte {
	t := r.byte()
	if !isRefType(t) {
		r.fail("unsupported reference type %#x", t)
	}
	return t
}

// limits reads the size of a table or memory, and returns its minimum.
func (r *reader) limits() uint32 {
	flags, minimum := r.byte(), r.u32()
	switch flags {
	case 0:
	case 1:
		r.u32()
	default:
		r.fail("shared and 64-bit memories are not supported")
	}
	return minimum
}

func isNumberType(t byte) bool { return t >= typeV128 && t <= typeI32 }
func isRefType(t byte) bool    { return t == typeFuncRef || t == typeExternRef }

func appendU32(out []byte, v uint32) []byte { return binary.AppendUvarint(out, uint64(v)) }

func appendSigned(out []byte, v int64) []byte {
	for ; v < -64 || v >= 64; v >>= 7 {
		out = append(out, byte(v)|0x80)
	}
	return append(out, byte(v)&0x7f)
}

func appendSized[T string | []byte](out []byte, content T) []byte {
	return append(appendU32(out, uint32(len(content))), content...)
}
