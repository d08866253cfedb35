package codec_test

import (
	"bytes"
	"encoding/json"
	"math"
	"math/big"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/waybill-go/waybill/schema/internal/codec"
	"github.com/waybill-go/waybill/test/expect"
)

func TestIntegersAreReadExactly(t *testing.T) {
	for text, want := range map[string]int64{
		"0": 0, "-0": 0, "0e999999999999": 0, "1.0": 1, "1e3": 1000, "1200E-2": 12, "0.05e+2": 5,
		"9007199254740993": 1<<53 + 1, "9223372036854775807": math.MaxInt64, "-9223372036854775808": math.MinInt64,
	} {
		expect.Equal(t, expect.Must(codec.ParseInt([]byte(text), 64))(t), want)
	}
	for want, texts := range map[error][]string{
		codec.ErrFraction:  {"1.5", "1e-1", "1e-999999999999"},
		codec.ErrRange:     {"2147483648", "-2147483649", "1e999999999", "18446744073709551616"},
		codec.ErrNotNumber: {"", "-", "+1", "01", "1.", ".5", "1e", "1e+", " 1", "0x10", "1_000", "NaN"},
	} {
		for _, text := range texts {
			_, err := codec.ParseInt([]byte(text), 32)
			expect.Is(t, err, want)
		}
	}
	expect.Equal(t, expect.Must(codec.ParseUint([]byte("18446744073709551615"), 64))(t), math.MaxUint64)
	for _, text := range []string{"-1", "4294967296"} {
		_, err := codec.ParseUint([]byte(text), 32)
		expect.Is(t, err, codec.ErrRange)
	}
}

func TestFloatsComeBack(t *testing.T) {
	for _, text := range []string{"0.1", "-0", "1e-7", "3.4028235e+38", `"NaN"`, `"Infinity"`, `"-Infinity"`} {
		for _, size := range []int{32, 64} {
			f := expect.Must(codec.ParseFloat([]byte(strings.Trim(text, `"`)), size))(t)
			expect.Equal(t, string(codec.AppendFloat(nil, f, size)), text)
		}
	}
	_, err := codec.ParseFloat([]byte("1e39"), 32)
	expect.Is(t, err, codec.ErrRange)
	_, err = codec.ParseFloat([]byte("inf"), 64)
	expect.Is(t, err, codec.ErrNotNumber)
}

func TestADecimalLosesNoDigit(t *testing.T) {
	for _, c := range []struct {
		text             string
		precision, scale int
		unscaled, back   string
		err              error
	}{
		{"12.5", 4, 2, "\x04\xe2", "12.50", nil},
		{"-1.28", 0, 2, "\x80", "-1.28", nil},
		{"0.00128", 3, 5, "\x00\x80", "0.00128", nil},
		{"-0", 1, 2, "\x00", "0.00", nil},
		{"12000", 0, -3, "\x0c", "12e3", nil},
		{"12.501", 9, 2, "", "", codec.ErrScale},
		{"100", 4, 2, "", "", codec.ErrPrecision},
		{"1e999999999", 0, 2, "", "", codec.ErrLongDecimal},
	} {
		n := expect.Must(codec.ParseNumber([]byte(c.text)))(t)
		unscaled, err := n.AppendUnscaled(nil, c.precision, c.scale)
		expect.Equal(t, err, c.err)
		expect.Equal(t, string(unscaled), c.unscaled)
		if err == nil {
			expect.Equal(t, string(expect.Must(codec.AppendDecimal(nil, unscaled, c.scale))(t)), c.back)
		}
	}
	_, err := codec.AppendDecimal(nil, bytes.Repeat([]byte{1}, 1<<20), 2)
	expect.Is(t, err, codec.ErrLongDecimal)
	_, err = codec.AppendDecimal(nil, []byte{1}, math.MaxInt32)
	expect.Is(t, err, codec.ErrLongDecimal)
}

func TestBase64TakesBothAlphabets(t *testing.T) {
	expect.Equal(t, string(codec.AppendBase64(nil, []byte{0xfb, 0xff})), `"+/8="`)
	for _, text := range []string{"+/8=", "+/8", "-_8=", "-_8"} {
		expect.Equal(t, string(expect.Must(codec.AppendFromBase64([]byte("x"), []byte(text)))(t)), "x\xfb\xff")
	}
	for _, text := range []string{"+_8=", "a", "+/9=", "a b"} {
		_, err := codec.AppendFromBase64(nil, []byte(text))
		expect.Says(t, err, "base64")
	}
}

func TestHalfASurrogatePairIsFound(t *testing.T) {
	for text, want := range map[string]bool{
		`"\ud83d\ude00"`: false, `"\\ud83d"`: false, `"\ufffd\n"`: false,
		`"\ud83d"`: true, `"\n\uDE00\uD83D"`: true, `"\ud83d\ude00\ud83d\u0041"`: true,
	} {
		expect.Equal(t, codec.HasHalfSurrogate([]byte(text)), want)
	}
}

func TestScalarsAgreeWithTheStandardLibrary(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		checkScalars(t, []byte(rapid.StringMatching(`-?(0|[1-9][0-9]{0,30})(\.[0-9]{1,5})?(e-?[0-9])?`).Draw(t, "number")))
		checkScalars(t, []byte(rapid.StringMatching(`[a-z ]{0,20}[\x00-\xff]?[a-z ]{0,9}`).Draw(t, "text")))
		checkScalars(t, rapid.SliceOf(rapid.Byte()).Draw(t, "bytes"))
	})
}

func FuzzScalars(f *testing.F) {
	for _, seed := range []string{"-12.50e1", "9223372036854775808", "a \"quoted\" line\n", "1234567\xff"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) { checkScalars(t, text) })
}

func checkScalars(t interface{ Fatalf(string, ...any) }, text []byte) {
	var back string
	quoted, err := codec.AppendString(nil, text)
	if (err == nil) != utf8.Valid(text) || err == nil && (json.Unmarshal(quoted, &back) != nil || back != string(text)) {
		t.Fatalf("%q became %s, %v", text, quoted, err)
	}
	n, err := codec.ParseNumber(text)
	_, notFloat := strconv.ParseFloat(string(text), 64)
	if err == nil && !json.Valid(text) || err != nil && json.Valid(text) && notFloat == nil {
		t.Fatalf("%q as a number: %v", text, err)
	}
	if err != nil || len(text) > 100 || n.Scale() > 100 || n.Scale() < -100 {
		return
	}
	want, _ := new(big.Rat).SetString(string(text))
	i, err := codec.ParseInt(text, 64)
	if fits := want.IsInt() && want.Num().IsInt64(); fits != (err == nil) || fits && i != want.Num().Int64() {
		t.Fatalf("%s as an integer: %d, %v", text, i, err)
	}
	unscaled, _ := n.AppendUnscaled(nil, 0, n.Scale()+1)
	decimal, err := codec.AppendDecimal(nil, unscaled, n.Scale()+1)
	again, _ := codec.ParseNumber(decimal)
	if got, ok := new(big.Rat).SetString(string(decimal)); !ok || got.Cmp(want) != 0 || !n.Equal(&again) {
		t.Fatalf("%s as a decimal: %s, %v", text, decimal, err)
	}
}
