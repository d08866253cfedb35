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

// jsonRows reads rows as they come, and holds only the fields that it is asked for.
type jsonRows struct {
	*jx.Decoder
	in    *lines.Reader
	line  int // on which the present row starts
	place int // of that row among those that start on its line

	inArray    bool
	withinLine bool // the decoder is told that the text ends with the line
}

// Read is the decoder's source.
func (r *jsonRows) Read(p []byte) (int, error) {
	if r.withinLine && r.in.AtLineEnd() {
		return 0, io.EOF
	}
	return r.in.Read(p)
}

// eachJSONRow calls read at each object of text. They may be in arrays, and laid out in any way.
func eachJSONRow(text io.Reader, read func(*jsonRows) error) error {
	in := lines.NewReader(text)
	r := &jsonRows{in: in}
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

func (r *jsonRows) array(read func(*jsonRows) error) error {
	r.inArray = true
	defer func() { r.inArray = false }()
	rows, err := r.ArrIter()
	for err == nil && rows.Next() {
		if err := r.row(r.Next(), read); err != nil {
			return err
		}
		r.in.Limit("the row", maxRowMiB)
	}
	if err = r.invalid(cmp.Or(err, rows.Err())); err != nil {
		return fmt.Errorf("line %d: %w", r.in.Line(), err)
	}
	return nil
}

func (r *jsonRows) row(kind jx.Type, read func(*jsonRows) error) (err error) {
	if r.place++; r.line != r.in.Line() {
		r.line, r.place = r.in.Line(), 1
	}
	if kind == jx.Object {
		err = read(r)
	} else {
		err = cmp.Or(r.in.Err(), errors.New("not a row: want a JSON object"))
	}
	switch {
	case err == nil:
		return nil
	case r.place > 1:
		return fmt.Errorf("line %d, row %d of that line: %w", r.line, r.place, err)
	}
	return fmt.Errorf("line %d: %w", r.line, err)
}

// checkEnd refuses a row that a stray brace has closed early. It doesn't wait for the next line.
func (r *jsonRows) checkEnd() error {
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

// invalid explains an error of the decoder, which may be nil.
func (r *jsonRows) invalid(err error) error {
	switch {
	case err == nil:
		return nil
	case r.in.Err() != nil:
		return r.in.Err()
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("not JSON: the text ends early")
	}
	return fmt.Errorf("not JSON: %.200s", err.Error()) // its chain is as long as the nesting is deep
}

// members calls read at the value of each member of an object.
func (r *jsonRows) members(read func(name []byte) error) error {
	members, err := r.ObjIter()
	for err == nil && members.Next() {
		if err := read(members.Key()); err != nil {
			return err
		}
	}
	return r.invalid(cmp.Or(err, members.Err()))
}

// fields is members for names whose case doesn't matter.
func (r *jsonRows) fields(read func(name string) error) error {
	return r.members(func(name []byte) error { return read(strings.ToLower(string(name[:min(len(name), 64)]))) })
}

func (r *jsonRows) elements(read func() error) error {
	elements, err := r.ArrIter()
	for err == nil && elements.Next() {
		if err := read(); err != nil {
			return err
		}
	}
	return r.invalid(cmp.Or(err, elements.Err()))
}

func (r *jsonRows) skip() error { return r.invalid(r.Skip()) }

// bytes reads a string's content, nil for null, and any other value as it is written.
func (r *jsonRows) bytes() (value []byte, err error) {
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
	return value, r.invalid(err)
}

var errNotUTF8 = errors.New("not UTF-8: save the file as UTF-8, and put binary data in value_base64")

// text is bytes for a field that is short, such as the topic or a number.
func (r *jsonRows) text(name string) (string, error) {
	defer r.in.Restore(r.in.Limit(name, maxFieldMiB))
	value, err := r.bytes()
	return string(value), err
}
