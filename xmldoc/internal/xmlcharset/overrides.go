package xmlcharset

import (
	"cmp"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/simplifiedchinese"
)

// An override changes a character that x/text has decoded to the one that Java decodes. code
// is the character's bytes as one number, and r is what x/text made of them.
//
// x/text's tables follow web browsers, and differ from Java's in a few characters. A key that
// differs by one character would go to another partition than a Java producer's.
type override func(code uint32, r rune) rune

// An override returns unassigned for bytes that are no character in its encoding.
const unassigned = utf8.RuneError

// overrideFor returns the override for one of x/text's tables, or nil if it needs none.
func overrideFor(table encoding.Encoding) override {
	switch table {
	case japanese.ShiftJIS, japanese.EUCJP, japanese.ISO2022JP:
		return asJIS
	case simplifiedchinese.GBK, simplifiedchinese.GB18030:
		return asGBK
	case charmap.CodePage037, charmap.CodePage1047, charmap.CodePage1140:
		return asEBCDIC
	case charmap.KOI8U:
		return asKOI8U
	case charmap.ISO8859_2, charmap.ISO8859_3, charmap.ISO8859_4, charmap.ISO8859_5, charmap.ISO8859_6, charmap.ISO8859_7,
		charmap.ISO8859_8, charmap.ISO8859_8I, charmap.ISO8859_10, charmap.ISO8859_13, charmap.ISO8859_14,
		charmap.ISO8859_15, charmap.ISO8859_16:
		return withControls
	}
	return nil
}

func replacing(others map[rune]rune) override {
	return func(_ uint32, r rune) rune { return cmp.Or(others[r], r) }
}

var (
	asEBCDIC = replacing(map[rune]rune{0x85: '\n'}) // a mainframe's line end
	asKOI8U  = replacing(map[rune]rune{'ў': '╝', 'Ў': '╬'})
)

// withControls reads the bytes that every part of ISO 8859 leaves to control characters.
func withControls(code uint32, r rune) rune {
	if code < 0xA0 {
		return rune(code)
	}
	return r
}

func asTIS620(code uint32, r rune) rune {
	if code < 0xA0 {
		return unassigned
	}
	return r
}

// asJIS undoes Microsoft's choices for the wave dash, the minus sign and four more.
func asJIS(code uint32, r rune) rune {
	switch {
	case r != 0x2225 && r < 0xFF0D:
		return r
	case code == 0x8FA2B7, code == 0xEEF9, code == 0xFA54, code == 0xFCFB: // the same characters, outside JIS X 0208
		return r
	}
	return cmp.Or(jisForms[r], r)
}

var jisForms = map[rune]rune{0xFF5E: 0x301C, 0x2225: 0x2016, 0xFF0D: 0x2212, 0xFFE0: '¢', 0xFFE1: '£', 0xFFE2: '¬'}

// asWindows31J adds the user-defined characters, in which firms keep rare forms of names.
func asWindows31J(code uint32, r rune) rune {
	lead, trail := rune(code>>8), rune(code&0xFF)
	if lead < 0xF0 || lead > 0xF9 || trail < 0x40 || trail == 0x7F || trail > 0xFC {
		return r
	}
	return 0xE000 + (lead-0xF0)*188 + trail - 0x40 - trail>>7
}

func asGBK(code uint32, r rune) rune {
	if code == 0xA3A0 {
		return 0xE5E5
	}
	return r
}

// asGB2312 leaves out what GBK added.
func asGB2312(code uint32, r rune) rune {
	switch {
	case code == 0xA1A4:
		return 0x30FB
	case code == 0xA1AA:
		return 0x2015
	case code < 0xA1A1, code > 0xF7FE, code&0xFF < 0xA1, code >= 0xA2A1 && code <= 0xA2AA, code == 0xA2E3,
		code >= 0xA6D9 && code <= 0xA6FE, code >= 0xA8BB && code <= 0xA8C4:
		return unassigned
	}
	return r
}

// asWindows950 leaves out what Hong Kong added.
func asWindows950(code uint32, r rune) rune {
	if code < 0xA140 || code >= 0xC6A1 && code <= 0xC8FE || code > 0xF9FE {
		return unassigned
	}
	if code == 0xF9FE {
		return 0x2593
	}
	return r
}

func asHKSCS(code uint32, r rune) rune { return cmp.Or(hkscsForms[code], r) }

var hkscsForms = map[uint32]rune{
	0xA145: 0x2022, 0xA14E: 0xFF64, 0xA15A: 0xFF3F, 0xA1C2: 0x203E, 0xA1E3: 0x223C, 0xA1F2: 0x2641, 0xA1F3: 0x2609,
	0xA1FE: 0x2571, 0xA240: 0x2572, 0xA241: 0xFF0F, 0xA242: 0xFF3C, 0xA244: '¥', 0xA246: '¢', 0xA247: '£',
}
