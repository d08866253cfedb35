package table

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/jsonline"
)

// textColumns has fixed widths, because rows are written before later ones are known.
const textColumns = "%-16s %9v %9v  %-27s  %-12s %-16s %s\n"

var textLayout = layout{
	header: fmt.Sprintf(textColumns, "TOPIC", "PARTITION", "OFFSET", "TIMESTAMP", "KEY", "HEADERS", "VALUE"),
	start:  "TOPIC ",
	row: func(out *bytes.Buffer, m *broker.Message) {
		m, _ = jsonline.Decoded(m) // what can't be decoded shows as binary
		headers := make([]string, len(m.Headers))
		for i, h := range m.Headers {
			headers[i] = quoteIfNeeded([]byte(h.Key), " =,") + "=" + quoteIfNeeded(h.Value, " ,")
		}
		if len(headers) == 0 {
			headers = []string{"-"}
		}
		fmt.Fprintf(out, textColumns, quoteIfNeeded([]byte(m.Topic), " "), m.Partition, m.Offset,
			jsonline.AppendTime(nil, m.Time), quoteIfNeeded(m.Key, " "), strings.Join(headers, ","), quoteIfNeeded(m.Value, ""))
	},
}

// quoteIfNeeded returns b on one line: as it is where that is unambiguous, and otherwise as a Go string.
func quoteIfNeeded(b []byte, separators string) string {
	text := string(b)
	switch {
	case b == nil:
		return "-"
	case text == "" || text == "-" || text[0] == '"' || text[0] == ' ' || text[len(text)-1] == ' ',
		!utf8.Valid(b) || strings.ContainsAny(text, separators),
		strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }):
		return strconv.Quote(text)
	}
	return text
}
