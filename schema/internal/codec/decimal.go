package codec

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"math/bits"
	"strconv"
)

// MaxDecimalDigits limits a decimal's digits and its scale, since converting it takes more than linear time.
const MaxDecimalDigits = 1000

// The reasons for which a decimal is refused.
var (
	ErrScale       = errors.New("the number has more decimals than the field's scale")
	ErrPrecision   = errors.New("the number has more digits than the field's precision")
	ErrLongDecimal = fmt.Errorf("the decimal's digits or scale are over the limit of %d", MaxDecimalDigits)
)

// AppendDecimal appends, as a JSON number with that scale, a decimal whose unscaled value
// is in big-endian two's complement. No bytes are zero. A negative scale gives an exponent.
func AppendDecimal(dst, unscaled []byte, scale int) ([]byte, error) {
	unscaled = trimSign(unscaled)
	if len(unscaled) > MaxDecimalDigits/2 || scale > MaxDecimalDigits || scale < -MaxDecimalDigits {
		return dst, ErrLongDecimal
	}
	var buffer [24]byte
	var digits []byte
	negative := len(unscaled) > 0 && unscaled[0] >= 0x80
	if len(unscaled) <= 8 {
		var n int64
		if negative {
			n = -1
		}
		for _, c := range unscaled {
			n = n<<8 | int64(c)
		}
		digits = strconv.AppendInt(buffer[:0], n, 10)
	} else {
		n := new(big.Int).SetBytes(unscaled)
		if negative {
			n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(unscaled))))
		}
		digits = n.Append(nil, 10)
	}
	if negative {
		dst, digits = append(dst, '-'), digits[1:]
	}
	switch point := len(digits) - scale; {
	case len(digits) > MaxDecimalDigits:
		return dst, ErrLongDecimal
	case scale < 0:
		return strconv.AppendInt(append(append(dst, digits...), 'e'), int64(-scale), 10), nil
	case scale == 0:
		return append(dst, digits...), nil
	case point > 0:
		return append(append(append(dst, digits[:point]...), '.'), digits[point:]...), nil
	}
	dst = append(dst, "0."...)
	for range scale - len(digits) {
		dst = append(dst, '0')
	}
	return append(dst, digits...), nil
}

// trimSign drops the leading bytes that only repeat the sign.
func trimSign(b []byte) []byte {
	for len(b) > 1 && b[0] == byte(int8(b[1])>>7) {
		b = b[1:]
	}
	return b
}

// AppendUnscaled appends n times ten to the scale, in the fewest bytes of big-endian two's complement.
// It refuses to round, or to write more digits than precision, unless that is 0.
func (n *Number) AppendUnscaled(dst []byte, precision, scale int) ([]byte, error) {
	if scale > MaxDecimalDigits || scale < -MaxDecimalDigits {
		return dst, ErrLongDecimal
	}
	first, end, power := n.significant()
	zeros := power + scale
	switch digits := end - first + zeros; {
	case end == 0:
		return append(dst, 0), nil
	case zeros < 0:
		return dst, ErrScale
	case precision > 0 && digits > precision:
		return dst, ErrPrecision
	case digits > MaxDecimalDigits:
		return dst, ErrLongDecimal
	}
	// A negative number's bytes are those of its magnitude less one, inverted.
	var flip byte
	if n.negative {
		flip = 0xff
	}
	if u, err := n.magnitude(scale); err == nil && u <= math.MaxInt64 {
		u -= uint64(flip & 1)
		for i := bits.Len64(u) / 8; i >= 0; i-- {
			dst = append(dst, byte(u>>(8*i))^flip)
		}
		return dst, nil
	}
	value, ten, digit := new(big.Int), big.NewInt(10), new(big.Int)
	for i := first; i < end+zeros; i++ {
		value.Mul(value, ten)
		if i < end {
			value.Add(value, digit.SetInt64(int64(n.digit(i))))
		}
	}
	value.Sub(value, digit.SetInt64(int64(flip&1)))
	for _, c := range value.FillBytes(make([]byte, value.BitLen()/8+1)) {
		dst = append(dst, c^flip)
	}
	return dst, nil
}
