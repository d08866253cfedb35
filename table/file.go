package table

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
	"golang.org/x/text/encoding"
	"golang.org/x/text/transform"

	"github.com/waybill-go/waybill/broker"
)

const byteOrderMark = "\uFEFF"

// A File is a table on disk that is appended to, with one header row.
type File struct {
	file *os.File
	lock *flock.Flock
	// marker exists while the file is open. The file's content can't tell a row that a
	// crash cut short from one whose line feed an editor dropped; a marker left behind can.
	marker string
	marked bool
	format Format
	writer *Writer
	size   int64 // up to the end of the last whole row
}

// OpenFile opens or creates a table that only its owner can read. It refuses a
// file in another format, and one that another File has open. If a crash left
// half a row at the end, that moves to path+".torn".
func OpenFile(path string, format Format) (*File, error) {
	hidden := filepath.Join(filepath.Dir(path), "."+filepath.Base(path))
	f := &File{lock: flock.New(hidden + ".lock"), marker: hidden + ".open", format: format}
	if err := f.open(path, format); err != nil {
		_ = f.Close() // nothing has been written
		return nil, fmt.Errorf("table %s: %w", path, err)
	}
	return f, nil
}

func (f *File) open(path string, format Format) (err error) {
	if f.writer, err = NewWriter(nil, format); err != nil {
		return err
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return errors.New("not a regular file")
	}
	if locked, err := f.lock.TryLock(); err != nil || !locked {
		return cmp.Or(err, errors.New("another export is writing it"))
	}
	if f.file, err = os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600); err != nil {
		return err
	}
	f.writer.out = f.file
	if err := f.checkFormat(format); err != nil {
		return err
	}
	if err := f.mend(format); err != nil {
		return err
	}
	if err := os.WriteFile(f.marker, nil, 0o600); err != nil {
		return err
	}
	f.marked, f.writer.started = true, f.hasHeader()
	// A new file is safe only once its folder's entry is. Not every system can sync a folder.
	if dir, err := os.Open(filepath.Dir(path)); err == nil {
		_ = dir.Sync()
		dir.Close()
	}
	return nil
}

func (f *File) hasHeader() bool { return f.size > int64(len(byteOrderMark)) }

func (f *File) checkFormat(format Format) error {
	start := []byte(f.writer.layout.start)
	front, err := io.ReadAll(io.NewSectionReader(f.file, 0, int64(2*len(start)+16)))
	front = bytes.TrimPrefix(front, []byte(byteOrderMark))
	if format == CSV {
		front = bytes.ReplaceAll(front, []byte(`"`), nil)
	}
	if err == nil && !bytes.HasPrefix(front, start) && !bytes.HasPrefix(start, front) {
		return fmt.Errorf("can't append %s to it: it isn't UTF-8 that starts with %s", format, start)
	}
	return err
}

// mend finds the end of the last whole row, and deals with what follows it.
func (f *File) mend(format Format) error {
	total, err := f.file.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	_, noMarker := os.Stat(f.marker)
	var inQuotes bool
	if format == CSV {
		var text io.Reader = io.NewSectionReader(f.file, 0, total)
		if noMarker != nil { // a spreadsheet may have saved it in another encoding, but a crash can split a character
			text = transform.NewReader(text, encoding.UTF8Validator)
		}
		if f.size, inQuotes, err = endOfLastRecord(text); errors.Is(err, encoding.ErrInvalidUTF8) {
			return errors.New("can't append to it: it isn't UTF-8")
		}
	} else {
		f.size, err = endOfLastLine(f.file, total)
	}
	if err != nil || f.size == total {
		return err
	}
	tail := io.NewSectionReader(f.file, f.size, total-f.size)
	start := make([]byte, len(byteOrderMark)+1)
	if n, _ := tail.ReadAt(start, 0); string(start[:n]) == byteOrderMark { // an empty file, as some editors save it
		f.size = total
		return nil
	}
	if noMarker != nil {
		if inQuotes {
			return errors.New("it ends inside a quoted cell")
		}
		f.size = total + 1
		_, err := f.file.WriteString("\n")
		return err
	}
	torn, err := os.OpenFile(f.file.Name()+".torn", os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(torn, io.MultiReader(tail, strings.NewReader("\n")))
	if err := errors.Join(err, torn.Sync(), torn.Close()); err != nil {
		return err
	}
	return f.cutBack()
}

func endOfLastLine(r io.ReaderAt, end int64) (int64, error) {
	block := make([]byte, 64<<10)
	for end > 0 {
		start := max(end-int64(len(block)), 0)
		if _, err := r.ReadAt(block[:end-start], start); err != nil {
			return 0, err
		}
		if i := bytes.LastIndexByte(block[:end-start], '\n'); i >= 0 {
			return start + int64(i) + 1, nil
		}
		end = start
	}
	return 0, nil
}

// endOfLastRecord reads it all, because only the quotes before a line feed tell whether it is inside a cell.
func endOfLastRecord(r io.Reader) (end int64, endsInQuotes bool, err error) {
	block, at, quotes := make([]byte, 256<<10), int64(0), 0
	for {
		n, err := r.Read(block)
		for line := range bytes.Lines(block[:n]) {
			at, quotes = at+int64(len(line)), quotes+bytes.Count(line, []byte(`"`))
			if quotes%2 == 0 && line[len(line)-1] == '\n' {
				end = at
			}
		}
		if errors.Is(err, io.EOF) {
			return end, quotes%2 != 0, nil
		}
		if err != nil {
			return 0, false, err
		}
	}
}

func (f *File) cutBack() error {
	_, err := f.file.Seek(f.size, io.SeekStart)
	return errors.Join(err, f.file.Truncate(f.size))
}

// Write appends the rows and returns once they are on the disk, so that the
// batch can then be committed. After an error the file is as it was before.
func (f *File) Write(messages []broker.Message) error { return f.settle(f.writer.Write(messages)) }

// settle makes what was just written safe, or takes it back if writing it ended in err.
func (f *File) settle(err error) error {
	end, seekErr := f.file.Seek(0, io.SeekCurrent)
	if err = errors.Join(err, seekErr); err == nil && end > f.size {
		err = f.file.Sync()
	}
	if err != nil {
		f.writer.started = f.hasHeader()
		cutErr := f.cutBack()
		f.marked = f.marked && cutErr == nil // otherwise the next OpenFile mends it
		return errors.Join(err, cutErr)
	}
	f.size = end
	return nil
}

// Close closes the file and lets others open it.
func (f *File) Close() (err error) {
	if f.file != nil {
		err = f.file.Close()
	}
	if f.marked {
		f.marked = false
		err = errors.Join(err, os.Remove(f.marker))
	}
	return errors.Join(err, f.lock.Close())
}
