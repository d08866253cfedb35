// Package table writes messages as rows, and reads them back. The columns are
// topic, partition, offset, timestamp, key, headers and value. A key or value that has a schema is written decoded.
//
// # Files
//
//	table.go                    Format, and the Writer
//	csv.go, jsonl.go, text.go   a row in each format, and ReadJSONL
//	file.go, rotate.go          a File that is appended to and survives a crash
//	positions.go                reading back the offsets to commit
//	read_*.go                   the parsers behind ReadJSONL and Positions
package table

import (
	"bytes"
	"fmt"
	"io"

	"github.com/waybill-go/waybill/broker"
)

// A Format is a way to write rows. docs/tables.md specifies each.
type Format string

const (
	// JSONL is JSON Lines. It is lossless, and ReadJSONL reads it back.
	JSONL Format = "jsonl"
	// CSV is for spreadsheets. A cell that one would run as a formula gets a
	// leading apostrophe, and binary data is "base64:" and its encoding.
	CSV Format = "csv"
	// Text is aligned columns for a terminal, with control characters escaped.
	Text Format = "table"
)

// A layout is what differs between formats.
type layout struct {
	header string // the first line, with its line feed
	start  string // how every file in this format begins
	row    func(*bytes.Buffer, *broker.Message)
}

func (f Format) layout() (layout, error) {
	switch f {
	case JSONL:
		return jsonLayout, nil
	case CSV:
		return csvLayout, nil
	case Text:
		return textLayout, nil
	}
	return layout{}, fmt.Errorf("table format %q is not %s, %s or %s", f, JSONL, CSV, Text)
}

// A Writer writes a header row, if its format has one, and then rows.
type Writer struct {
	out         io.Writer
	layout      layout
	wroteHeader bool
	buffer      bytes.Buffer
}

// NewWriter returns a Writer. It holds nothing back, so there is nothing to flush.
func NewWriter(out io.Writer, format Format) (*Writer, error) {
	l, err := format.layout()
	if err != nil {
		return nil, err
	}
	return &Writer{out: out, layout: l}, nil
}

// writeSize is how much is gathered for one write.
const writeSize = 256 << 10

// Write writes a row for each message. The first call writes the header row, even with no messages.
func (w *Writer) Write(messages []broker.Message) error {
	w.buffer.Reset()
	if !w.wroteHeader {
		w.buffer.WriteString(w.layout.header)
	}
	for i := range messages {
		w.layout.row(&w.buffer, &messages[i])
		if w.buffer.Len() >= writeSize {
			if _, err := w.buffer.WriteTo(w.out); err != nil {
				return err
			}
		}
	}
	_, err := w.buffer.WriteTo(w.out)
	w.wroteHeader = w.wroteHeader || err == nil
	return err
}
