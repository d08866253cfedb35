package codec

import (
	"errors"
	"math"
	"math/bits"
	"strconv"

	"github.com/go-faster/jx"
)

// The reasons for which a number is refused.
var (
	ErrNotNumber = errors.New("the value isn't a number")
	ErrFraction  = errors.New("the number isn't an integer")
	ErrRange     = errors.New("the number is out of the field's range")
)

// A Number is a JSON number, held exactly. It points into the text that it was read from.
type Number struct {
	negative        bool
	whole, fraction []byte
	exponent        int
}

// maxExponent stands for any larger one. It is past the length of any text, and overflows no int.
const maxExponent = 1 << 29

// ParseNumber reads a JSON number, which may have been the content of a string.
func ParseNumber(text []byte) (n Number, err error) {
	if len(text) > 0 && text[0] == '-' {
		n.negative, text = true, text[1:]
	}
	n.whole, text = cutDigits(text)
	if len(n.whole) == 0 || len(n.whole) > 1 && n.whole[0] == '0' {
		return n, ErrNotNumber
	}
	if len(text) > 0 && text[0] == '.' {
		n.fraction, text = cutDigits(text[1:])
		if len(n.fraction) == 0 {
			return n, ErrNotNumber
		}
	}
	if len(text) > 1 && text[0]|0x20 == 'e' {
		sign := text[1]
		if sign == '-' || sign == '+' {
			text = text[1:]
		}
		var digits []byte
		digits, text = cutDigits(text[1:])
		if len(digits) == 0 {
			return n, ErrNotNumber
		}
		for _, c := range digits {
			n.exponent = int(min(int64(n.exponent)*10+int64(c-'0'), maxExponent))
		}
		if sign == '-' {
			n.exponent = -n.exponent
		}
	}
	if len(text) > 0 {
		return n, ErrNotNumber
	}
	return n, nil
}

func cutDigits(text []byte) (digits, rest []byte) {
	i := 0
	for i < len(text) && text[i]-'0' < 10 {
		i++
	}
	return text[:i], text[i:]
}

// Scale is the number of decimals as written: 2 for 12.50, and -3 for 12e3.
func (n *Number) Scale() int { return len(n.fraction) - n.exponent }

// digit returns one of the digits before and after the point, taken as one row.
func (n *Number) digit(i int) byte {
	if i < len(n.whole) {
		return n.whole[i] - '0'
	}
	return n.fraction[i-len(n.whole)] - '0'
}

// significant says that n is its digits from first up to end, times ten to the power. Zero has none.
func (n *Number) significant() (first, end, power int) {
	end, power = len(n.whole)+len(n.fraction), -n.Scale()
	for first < end && n.digit(first) == 0 {
		first++
	}
	if first == end {
		return 0, 0, 0
	}
	for n.digit(end-1) == 0 {
		end, power = end-1, power+1
	}
	return first, end, power
}

// Equal reports whether n and other have the same value.
func (n *Number) Equal(other *Number) bool {
	first, end, power := n.significant()
	otherFirst, otherEnd, otherPower := other.significant()
	if end-first != otherEnd-otherFirst || power != otherPower || end > 0 && n.negative != other.negative {
		return false
	}
	for i := range end - first {
		if n.digit(first+i) != other.digit(otherFirst+i) {
			return false
		}
	}
	return true
}

// magnitude returns n without its sign, times ten to the scale.
func (n *Number) magnitude(scale int) (u uint64, err error) {
	first, end, power := n.significant()
	if end == 0 {
		return 0, nil
	}
	if power+scale < 0 {
		return 0, ErrFraction
	}
	for i := first; i < end+power+scale; i++ {
		var digit uint64
		if i < end {
			digit = uint64(n.digit(i))
		}
		high, low := bits.Mul64(u, 10)
		u = low + digit
		if high != 0 || u < low {
			return 0, ErrRange
		}
	}
	return u, nil
}

func parseMagnitude(text []byte) (u uint64, negative bool, err error) {
	if len(text) > 0 && len(text) < 20 && text[0] != '0' { // the usual case, which can't overflow
		i := 0
		for ; i < len(text) && text[i]-'0' < 10; i++ {
			u = u*10 + uint64(text[i]-'0')
		}
		if i == len(text) {
			return u, false, nil
		}
	}
	n, err := ParseNumber(text)
	if err != nil {
		return 0, false, err
	}
	u, err = n.magnitude(0)
	return u, n.negative && u != 0, err
}

// ParseInt reads a JSON number as an integer of that many bits, exactly: 1.0 and 1e3 are integers, and 1.5 isn't.
func ParseInt(text []byte, size int) (int64, error) {
	u, negative, err := parseMagnitude(text)
	switch limit := uint64(1) << (size - 1); {
	case err != nil:
		return 0, err
	case u > limit || u == limit && !negative:
		return 0, ErrRange
	case negative:
		return -int64(u), nil
	}
	return int64(u), nil
}

// ParseUint is ParseInt for an unsigned integer.
func ParseUint(text []byte, size int) (uint64, error) {
	u, negative, err := parseMagnitude(text)
	if err == nil && (negative || bits.Len64(u) > size) {
		return 0, ErrRange
	}
	return u, err
}

// ParseFloat reads a JSON number, NaN, Infinity or -Infinity as the nearest float of
// 32 or 64 bits. It refuses a number that would become infinite.
func ParseFloat(text []byte, size int) (float64, error) {
	switch string(text) {
	case "NaN":
		return math.Float64frombits(0x7ff8 << 48), nil // as other languages write it; math.NaN has another bit set
	case "Infinity":
		return math.Inf(1), nil
	case "-Infinity":
		return math.Inf(-1), nil
	}
	if _, err := ParseNumber(text); err != nil {
		return 0, err
	}
	f, err := strconv.ParseFloat(string(text), size)
	if err != nil {
		return 0, ErrRange
	}
	return f, nil
}

// AppendFloat appends a float of 32 or 64 bits as the shortest JSON number that gives
// it back, or as one of the strings "NaN", "Infinity" and "-Infinity".
func AppendFloat(dst []byte, f float64, size int) []byte {
	switch {
	case math.IsNaN(f):
		return append(dst, `"NaN"`...)
	case math.IsInf(f, 1):
		return append(dst, `"Infinity"`...)
	case math.IsInf(f, -1):
		return append(dst, `"-Infinity"`...)
	}
	w := jx.Writer{Buf: dst}
	w.Float(f, size)
	return w.Buf
}
