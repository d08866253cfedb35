package table

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/go-faster/jx"

	"github.com/waybill-go/waybill/internal/lines"
)

// The limits on what is read back.
const (
	maxRowMiB   = 128 // above any broker's message limit, even in base64
	maxFieldMiB = 8   // for a field other than the key and the value, such as all the headers
)

// A jsonReader reads JSON rows from a stream, for ReadJSONL and Positions. It keeps in memory only the
// fields that it is asked for.
type jsonReader struct {
	*jx.Decoder
	in        *lines.Reader
	line      int // the line on which the current row starts
	rowInLine int // 1 for the first row that starts on that line

	inArray    bool
	withinLine bool // Read reports io.EOF at the end of the line
}

// Read feeds the decoder.
func (r *jsonReader) Read(p []byte) (int, error) {
	if r.withinLine && r.in.AtLineEnd() {
		return 0, io.EOF
	}
	return r.in.Read(p)
}

// eachJSONRow calls read at the start of each object in text. The objects may be in arrays, and have
// any layout.
func eachJSONRow(text io.Reader, read func(*jsonReader) error) error {
	in := lines.NewReader(text)
	r := &jsonReader{in: in}
	r.Decoder = jx.Decode(r, 64<<10)
	for {
		in.Limit("the row", maxRowMiB)
		var err error
		switch next := r.Next(); {
		case next == jx.Array:
			err = r.array(read)
		case next == jx.Invalid && errors.Is(r.Skip(), io.EOF):
			return nil
		default:
			err = r.row(next, read)
		}
		if err != nil {
			return err
		}
	}
}

func (r *jsonReader) array(read func(*jsonReader) error) error {
	r.inArray = true
	defer func() { r.inArray = false }()
	rows, err := r.ArrIter()
	for err == nil && rows.Next() {
		if err := r.row(r.Next(), read); err != nil {
			return err
		}
		r.in.Limit("the row", maxRowMiB)
	}
	err = r.explain(cmp.Or(err, rows.Err()))
	if err != nil {
		return fmt.Errorf("line %d: %w", r.in.Line(), err)
	}
	return nil
}

func (r *jsonReader) row(kind jx.Type, read func(*jsonReader) error) (err error) {
	r.rowInLine++
	if r.line != r.in.Line() {
		r.line, r.rowInLine = r.in.Line(), 1
	}
	if kind == jx.Object {
		err = read(r)
	} else {
		err = cmp.Or(r.in.Err(), errors.New("not a row: want a JSON object"))
	}
	switch {
	case err == nil:
		return nil
	case r.rowInLine > 1:
		return fmt.Errorf("line %d, row %d of that line: %w", r.line, r.rowInLine, err)
	}
	return fmt.Errorf("line %d: %w", r.line, err)
}

// checkEnd returns an error if text follows the row on its line, as when a stray brace has closed it
// early. It reads no further line, which on a pipe could block.
func (r *jsonReader) checkEnd() error {
	if r.inArray {
		return nil
	}
	r.withinLine = true
	defer func() { r.withinLine = false }()
	if next := r.Next(); next == jx.Object || next == jx.Invalid && errors.Is(r.Skip(), io.EOF) {
		return nil
	}
	return cmp.Or(r.in.Err(), errors.New("not a row: text follows the JSON object"))
}

// explain turns an error of the decoder into one for the user. It returns nil for nil.
func (r *jsonReader) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case r.in.Err() != nil:
		return r.in.Err()
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("not JSON: the text ends early")
	}
	return fmt.Errorf("not JSON: %.200s", err.Error()) // shortened: the error has a part for each level of nesting
}

// members calls read at the value of each member of an object.
func (r *jsonReader) members(read func(name []byte) error) error {
	members, err := r.ObjIter()
	for err == nil && members.Next() {
		if err := read(members.Key()); err != nil {
			return err
		}
	}
	return r.explain(cmp.Or(err, members.Err()))
}

// fields is members for names whose case doesn't matter.
func (r *jsonReader) fields(read func(name string) error) error {
	return r.members(func(name []byte) error { return read(strings.ToLower(string(name[:min(len(name), 64)]))) })
}

func (r *jsonReader) elements(read func() error) error {
	elements, err := r.ArrIter()
	for err == nil && elements.Next() {
		if err := read(); err != nil {
			return err
		}
	}
	return r.explain(cmp.Or(err, elements.Err()))
}

func (r *jsonReader) skip() error { return r.explain(r.Skip()) }

// bytes reads a string's content, nil for null, and any other value as it is written.
func (r *jsonReader) bytes() (value []byte, err error) {
	switch r.Next() {
	case jx.Null:
		err = r.Null()
	case jx.String:
		value, err = r.StrAppend([]byte{})
	default:
		value, err = r.RawAppend(nil)
	}
	if err == nil && !utf8.Valid(value) {
		return nil, errNotUTF8
	}
	return value, r.explain(err)
}

var errNotUTF8 = errors.New("not UTF-8: save the file as UTF-8, and put binary data in value_base64")

// text is bytes for a field that is short, such as the topic or a number.
func (r *jsonReader) text(name string) (string, error) {
	defer r.in.Restore(r.in.Limit(name, maxFieldMiB))
	value, err := r.bytes()
	return string(value), err
}
