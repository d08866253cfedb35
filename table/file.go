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
	// marker names a file that exists while this one is open, so finding it means that the last
	// writer crashed. That tells half a row from a row whose line feed an editor dropped.
	marker     string
	ownsMarker bool // Close removes it
	format     Format
	writer     *Writer
	size       int64 // up to the end of the last whole row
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
	f.writer, err = NewWriter(nil, format)
	if err != nil {
		return err
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return errors.New("not a regular file")
	}
	locked, err := f.lock.TryLock()
	if err != nil || !locked {
		return cmp.Or(err, errors.New("another export is writing it"))
	}
	f.file, err = os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	f.writer.out = f.file
	if err := f.checkFormat(format); err != nil {
		return err
	}
	if err := f.repairEnd(format); err != nil {
		return err
	}
	if err := os.WriteFile(f.marker, nil, 0o600); err != nil {
		return err
	}
	f.ownsMarker, f.writer.wroteHeader = true, f.hasHeader()
	// A new file survives a crash only once its folder is synced. Not every system can sync a folder.
	if dir, err := os.Open(filepath.Dir(path)); err == nil {
		_ = dir.Sync()
		dir.Close()
	}
	return nil
}

// hasHeader reports whether the file has any content besides a byte order mark.
func (f *File) hasHeader() bool { return f.size > int64(len(byteOrderMark)) }

// checkFormat refuses a file that doesn't start as this format does.
func (f *File) checkFormat(format Format) error {
	start := []byte(f.writer.layout.start)
	head, err := io.ReadAll(io.NewSectionReader(f.file, 0, int64(2*len(start)+16)))
	head = bytes.TrimPrefix(head, []byte(byteOrderMark))
	if format == CSV {
		head = bytes.ReplaceAll(head, []byte(`"`), nil)
	}
	if err == nil && !bytes.HasPrefix(head, start) && !bytes.HasPrefix(start, head) {
		return fmt.Errorf("can't append %s to it: it isn't UTF-8 that starts with %s", format, start)
	}
	return err
}

// repairEnd sets f.size to the end of the last complete row, and handles any text after it. After a
// crash that text is half a row, and moves to the .torn file. Otherwise an editor has dropped the
// final line feed, which is added again.
func (f *File) repairEnd(format Format) error {
	total, err := f.file.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	_, markerErr := os.Stat(f.marker)
	crashed := markerErr == nil
	var inQuotes bool
	if format == CSV {
		var text io.Reader = io.NewSectionReader(f.file, 0, total)
		if !crashed { // a spreadsheet may have saved it in another encoding, but a crash can split a character
			text = transform.NewReader(text, encoding.UTF8Validator)
		}
		f.size, inQuotes, err = endOfLastRecord(text)
		if errors.Is(err, encoding.ErrInvalidUTF8) {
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
	if !crashed {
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
	return f.truncate()
}

// endOfLastLine returns the offset after the last line feed, or 0.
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

// endOfLastRecord returns the offset after the last complete CSV row. It reads the whole file, because
// only the quotes before a line feed tell whether that is inside a cell.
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

// truncate cuts the file to f.size.
func (f *File) truncate() error {
	_, err := f.file.Seek(f.size, io.SeekStart)
	return errors.Join(err, f.file.Truncate(f.size))
}

// Write appends the rows and returns once they are on the disk, so that the
// batch can then be committed. After an error the file is as it was before.
func (f *File) Write(messages []broker.Message) error {
	return f.syncOrRollBack(f.writer.Write(messages))
}

// syncOrRollBack syncs what was just written to the disk. If the write failed with err, or the sync
// fails, it removes what was written.
func (f *File) syncOrRollBack(err error) error {
	end, seekErr := f.file.Seek(0, io.SeekCurrent)
	err = errors.Join(err, seekErr)
	if err == nil && end > f.size {
		err = f.file.Sync()
	}
	if err != nil {
		f.writer.wroteHeader = f.hasHeader()
		cutErr := f.truncate()
		f.ownsMarker = f.ownsMarker && cutErr == nil // otherwise the next OpenFile repairs the file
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
	if f.ownsMarker {
		f.ownsMarker = false
		err = errors.Join(err, os.Remove(f.marker))
	}
	return errors.Join(err, f.lock.Close())
}
