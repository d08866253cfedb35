package table

import (
	"bytes"
	"encoding/base64"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/jsonline"
)

const (
	csvHeader    = "topic,partition,offset,timestamp,key,headers,value"
	binaryPrefix = "base64:"
	// formulaStarts make a spreadsheet run a cell. The apostrophe is here so that
	// dropping one from the front of any cell gives the original back.
	formulaStarts = "=+-@＝＋－＠'"
)

var csvLayout = layout{
	header: csvHeader + "\n",
	start:  csvHeader,
	row: func(out *bytes.Buffer, m *broker.Message) {
		m, _ = jsonline.Decoded(m) // what can't be decoded shows as binary
		appendCell(out, []byte(m.Topic))
		position := strconv.AppendInt(append(out.AvailableBuffer(), ','), int64(m.Partition), 10)
		position = strconv.AppendInt(append(position, ','), m.Offset, 10)
		out.Write(append(jsonline.AppendTime(append(position, ','), m.Time), ','))
		appendCell(out, m.Key)
		out.WriteByte(',')
		appendCell(out, headersText(m))
		out.WriteByte(',')
		appendCell(out, m.Value)
		out.WriteByte('\n')
	},
}

func headersText(m *broker.Message) []byte {
	if len(m.Headers) == 0 {
		return []byte("[]")
	}
	var text bytes.Buffer
	jsonline.Append(&text, func(list *jsonline.Encoder) { list.Headers(m.Headers) })
	return bytes.TrimSpace(text.Bytes())
}

// appendCell writes one CSV cell. It writes nothing for nil and quotes all else, so that nil and empty
// differ. encoding/csv can't do that.
func appendCell(out *bytes.Buffer, cell []byte) {
	if cell == nil {
		return
	}
	out.WriteByte('"')
	start := out.Len()
	first, _ := utf8.DecodeRune(bytes.TrimLeftFunc(cell, unicode.IsSpace))
	if strings.ContainsRune(formulaStarts, first) || len(cell) > 0 && (cell[0] == '\t' || cell[0] == '\r') {
		out.WriteByte('\'')
	}
	out.Grow(2*len(cell) + 1)
	quoted, kinds := doubleQuotes(out.AvailableBuffer(), cell)
	if kinds&control != 0 || kinds&nonASCII != 0 && !isText(cell) || bytes.HasPrefix(cell, []byte(binaryPrefix)) {
		out.Truncate(start)
		quoted = base64.StdEncoding.AppendEncode(append(out.AvailableBuffer(), binaryPrefix...), cell)
	}
	out.Write(append(quoted, '"'))
}

// The kinds of byte that need special treatment in a cell.
const (
	quote    = 1 << iota
	control  // other than a tab or a line break
	nonASCII // part of a character beyond ASCII
)

var kindOf = func() (kinds [256]byte) {
	for c := range kinds {
		switch {
		case c == '"':
			kinds[c] = quote
		case c >= utf8.RuneSelf:
			kinds[c] = nonASCII
		case unicode.IsControl(rune(c)) && c != '\t' && c != '\n' && c != '\r':
			kinds[c] = control
		}
	}
	return kinds
}()

// doubleQuotes copies cell to buffer with each quote doubled, and returns the kinds of byte that it
// saw. buffer must have room for twice the cell. The loop has no branch, because XML has a quote every
// few bytes and the CPU would mispredict them.
func doubleQuotes(buffer, cell []byte) (quoted []byte, kinds byte) {
	buffer, n := buffer[:2*len(cell)], 0
	for _, c := range cell {
		buffer[n], buffer[n+1] = c, '"'
		n, kinds = n+1+int(kindOf[c]&quote), kinds|kindOf[c]
	}
	return buffer[:n], kinds
}

// isText reports whether b is valid UTF-8 without C1 control characters.
func isText(b []byte) bool { return utf8.Valid(b) && !jsonline.HasC1Control(b) }
