package table

import (
	"bufio"
	"errors"
	"fmt"
	"io"

	"github.com/waybill-go/waybill/internal/lines"
)

const (
	maxColumns = 16_384 // as in Excel
	maxCell    = 1 << 10
)

// A cellReader splits CSV or aligned text into rows of cells, for Positions. It keeps only the first
// maxCell bytes of each cell. encoding/csv would hold a whole row in memory several times over, and
// doesn't accept a bare CR as a line end.
type cellReader struct {
	lines     *lines.Reader
	in        *bufio.Reader
	separator byte // a space means aligned text: any run of spaces separates, and quotes are ordinary
	line      int  // on which the last row starts
	cell      []byte
	cells     []string
}

func newCellReader(text io.Reader, separator byte) *cellReader {
	in := lines.NewReader(text)
	return &cellReader{lines: in, in: bufio.NewReader(in), separator: separator}
}

// row returns the cells of the next row, which are valid until the next call, or io.EOF.
func (r *cellReader) row() ([]string, error) {
	r.lines.Limit("the row", maxRowMiB)
	_, err := r.in.Peek(1)
	r.line, r.cells = r.lines.Line(), r.cells[:0]
	for end := r.separator; err == nil && end == r.separator; {
		if len(r.cells) == maxColumns {
			if r.separator != ' ' {
				return nil, fmt.Errorf("the row has more than %d cells", maxColumns)
			}
			r.cells = r.cells[:maxColumns-1] // in aligned text the extra cells are the words of the value, which nobody needs
		}
		end, err = r.readCell()
		if r.separator != ' ' || len(r.cell) > 0 {
			r.cells = append(r.cells, string(r.cell))
		}
	}
	return r.cells, err
}

// readCell returns the separator or line end that follows the cell.
func (r *cellReader) readCell() (end byte, err error) {
	r.cell = r.cell[:0]
	for closed := false; ; {
		c, err := r.in.ReadByte()
		switch {
		case errors.Is(err, io.EOF):
			return '\n', nil
		case err != nil || c == r.separator || c == '\n' || c == '\r':
			return c, err
		case c == 0:
			return c, errZeroByte
		case (c == ' ' || c == '\t') && (closed || len(r.cell) == 0):
		case closed:
			return c, errors.New(`text follows a closing quote: write a quote inside quotes as ""`)
		case c == '"' && len(r.cell) == 0 && r.separator != ' ':
			if err := r.readQuoted(); err != nil {
				return c, err
			}
			closed = true
		default:
			r.keep(c)
		}
	}
}

var errZeroByte = errors.New("a zero byte: the file isn't text, or is UTF-16 without a byte order mark")

// readQuoted reads from after an opening quote to after the closing one.
func (r *cellReader) readQuoted() error {
	for {
		c, err := r.in.ReadByte()
		if errors.Is(err, io.EOF) {
			return errors.New("a quoted cell isn't closed")
		}
		if err != nil {
			return err
		}
		if c == '"' {
			c, err = r.in.ReadByte()
			if err != nil {
				return nil // readCell meets the same error
			}
			if c != '"' {
				return r.in.UnreadByte()
			}
		}
		r.keep(c)
	}
}

func (r *cellReader) keep(c byte) {
	if len(r.cell) < maxCell {
		r.cell = append(r.cell, c)
	}
}
