// Package xmlcharset decodes the encoding that an XML declaration names, to the
// characters that Java and libxml2 give. The tables are those of golang.org/x/text.
package xmlcharset

import (
	"slices"
	"strings"
	"sync"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/ianaindex"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/traditionalchinese"
	"golang.org/x/text/encoding/unicode"
)

// Lookup returns the charset that label names.
func Lookup(label string) (_ Charset, found bool) {
	name := normalize(label)
	if c, ok := variants[name]; ok {
		return c, c.table != nil
	}
	table, _ := ianaindex.IANA.Encoding(label)
	if table == nil {
		table = tablesByLabel()[name]
	}
	// The web's index comes last, as it reads ISO8859-1 and ASCII as windows-1252.
	if table == nil {
		table, _ = htmlindex.Get(label)
		switch table {
		case nil, encoding.Replacement, charmap.XUserDefined:
			return Charset{}, false
		case simplifiedchinese.GBK: // its own labels are all found above
			return gb2312, true
		}
	}
	return Of(table), true
}

var punctuation = strings.NewReplacer("-", "", "_", "", ".", "")

// normalize drops what differs between spellings such as ISO-8859-1 and iso8859_1.
func normalize(label string) string {
	return punctuation.Replace(strings.TrimPrefix(strings.ToLower(label), "x-"))
}

// tablesByLabel has each of x/text's tables under its normalized names.
var tablesByLabel = sync.OnceValue(func() map[string]encoding.Encoding {
	tables := map[string]encoding.Encoding{}
	for _, table := range slices.Concat(charmap.All, eastAsian, unicode.All) {
		name, err := ianaindex.MIME.Name(table)
		if err != nil {
			continue
		}
		name = normalize(name)
		tables[name] = table
		if page, ok := strings.CutPrefix(name, "windows"); ok {
			tables["cp"+page], tables["ms"+page] = table, table
		} else if page, ok := strings.CutPrefix(name, "ibm"); ok {
			page = strings.TrimLeft(page, "0")
			tables["cp"+page], tables["ibm"+page] = table, table
		}
	}
	for label, others := range aliases {
		for alias := range strings.FieldsSeq(others) {
			tables[alias], _ = ianaindex.IANA.Encoding(label)
		}
	}
	return tables
})

// aliases are the normalized labels that neither of x/text's indexes has, or has right.
var aliases = map[string]string{
	"US-ASCII":     "ascii ascii7 ibm367",
	"ISO-8859-1":   "ibm819",
	"ISO-8859-2":   "cp912 ibm912",
	"ISO-8859-5":   "cp915 ibm915",
	"ISO-8859-7":   "cp813 ibm813",
	"ISO-8859-9":   "cp920 ibm920",
	"ISO-8859-13":  "latin7 l7",
	"ISO-8859-15":  "latin9 latin0 cp923 ibm923",
	"windows-1252": "ibm1252",
	"macintosh":    "macroman",
	"EUC-KR":       "cp949 ms949 windows949 uhc ksc56011987",
	"GB18030":      "gb180302022",
}

var (
	gb2312     = Charset{simplifiedchinese.GBK, asGB2312}
	windows31J = Charset{japanese.ShiftJIS, asWindows31J}
	windows950 = Charset{traditionalchinese.Big5, asWindows950}
)

// variants are the encodings that x/text has only as part of another, by normalized label.
var variants = map[string]Charset{
	"gb2312": gb2312, "gb231280": gb2312, "gb23121980": gb2312, "euccn": gb2312,
	"windows31j": windows31J, "cswindows31j": windows31J, "windows932": windows31J, "ms932": windows31J, "cp932": windows31J,
	"sjiswin": windows31J, "cp943c": windows31J,
	"windows950": windows950, "ms950": windows950, "cp950": windows950,
	"tis620":      {charmap.Windows874, asTIS620},
	"iso885911":   {charmap.Windows874, withControls},
	"big5hkscs":   {traditionalchinese.Big5, asHKSCS},
	"maccyrillic": {charmap.MacintoshCyrillic, replacing(map[rune]rune{'€': unassigned})}, // it is ¤ to Java
	// The web's index gives these the table of another encoding.
	"koi8ru": {}, "macukrainian": {},
}
