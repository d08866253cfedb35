package xmlcharset_test

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/waybill-go/waybill/xmldoc/internal/xmlcharset"
)

// Each text is what both Java 17 and libxml2 2.9 read, or the one of them that knows the label.
var samples = []struct{ labels, bytes, text string }{
	{"ASCII us-ascii ascii7 ANSI_X3.4-1968", "a~", "a~"},
	{"ISO8859-1 ISO8859_1 iso88591 latin1 IBM-819", "\x80\xE9", "\u0080é"},
	{"ISO8859-9 iso88599", "\x80\xF0", "\u0080ğ"},
	{"ISO-8859-15 ISO8859_15 latin9 L9", "\x80\xA4", "\u0080€"},
	{"ISO-8859-2 cp912", "\x9A\xB9", "\u009Aš"},
	{"ISO-8859-11", "\x80\xA1", "\u0080ก"},
	{"TIS-620 TIS620 MS874", "\xA1", "ก"},
	{"Cp1252 windows-1252 IBM-1252", "\x80", "€"},
	{"Cp858 IBM00858", "\xD5", "€"},
	{"MacRoman x-mac-roman", "\x8E", "é"},
	{"KOI8-U KOI8_U", "\xAE\xA4", "╝є"},
	{"GB2312 EUC-CN csGB2312 x-EUC-CN", "\xB6\xA9\xA1\xA4\xA1\xAA-", "订\u30FB\u2015-"},
	{"GBK CP936 GB18030", "\x81\x40\xA1\xA4\xA3\xA0", "丂·\uE5E5"},
	{"GB18030", "\x95\x32\x82\x36x", "𠀀x"},
	{"Shift_JIS SJIS shift-jis", "\x95\x5C\x81\x60\x81\x7C\xB1a", "表\u301C\u2212ｱa"},
	{"Windows-31J MS932 cp932", "\x87\x40\x81\x60\x81\x7C\xF0\x40\xF9\xFC", "①\uFF5E\uFF0D\uE000\uE757"},
	{"EUC-JP eucJP EUC_JP", "\xA1\xC1\x8F\xA2\xB7", "\u301C\uFF5E"},
	{"ISO-2022-JP ISO2022JP", "!A\x1B$B!A\x1B(B!A", "!A\u301C!A"},
	{"EUC-KR KS_C_5601-1987 MS949 x-windows-949", "\xC1\xD6", "주"},
	{"Big5 MS950 cp950", "\xAD\x71\xA1\x45", "訂\u2027"},
	{"Big5-HKSCS", "\x88\x62\xA1\x45", "Ê\u0304\u2022"},
	{"IBM037 Cp037 ebcdic-cp-us IBM-1047 Cp1140", "\x4C\x81\x15\x25", "<a\n\n"},
}

func lookup(t testing.TB, label string) xmlcharset.Charset {
	t.Helper()
	charset, found := xmlcharset.Lookup(label)
	if !found {
		t.Fatalf("%s is unknown", label)
	}
	return charset
}

func TestLabelsReadAsInJavaAndLibxml2(t *testing.T) {
	for _, c := range samples {
		for label := range strings.FieldsSeq(c.labels) {
			if text, ok := lookup(t, label).Decode(c.bytes); !ok || text != c.text {
				t.Errorf("%s gives %+q, %t; want %+q", label, text, ok, c.text)
			}
		}
	}
}

func TestALabelDoesNotStandForItsSuperset(t *testing.T) {
	for _, c := range [][2]string{
		{"ASCII", "\xE9"}, {"TIS-620", "\x80"}, {"GB2312", "\x81\x40"}, {"GB2312", "\xA2\xA1"}, {"GB2312", "\x80"},
		{"MS950", "\x87\x40"}, {"Shift_JIS", "\x95"}, {"Cp1252", "\x81\xFD\xFF"},
	} {
		if text, ok := lookup(t, c[0]).Decode("a" + c[1]); ok || text != "a" {
			t.Errorf("%s reads %q as %+q, %t", c[0], c[1], text, ok)
		}
	}
	for label := range strings.FieldsSeq("ISO-2022-KR ISO-2022-CN replacement x-user-defined KOI8-RU IBM-943 IBM500") {
		if _, found := xmlcharset.Lookup(label); found {
			t.Errorf("%s has a table that isn't its own", label)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for i, c := range samples {
		f.Add(uint8(i), c.bytes)
	}
	f.Fuzz(func(t *testing.T, sample uint8, src string) {
		label := strings.Fields(samples[int(sample)%len(samples)].labels)[0]
		if text, ok := lookup(t, label).Decode(src); !utf8.ValidString(text) || ok && label != "GB18030" && strings.Contains(text, "\uFFFD") {
			t.Errorf("%s gives %+q", label, text)
		}
	})
}
