package table

import (
	"bufio"
	"errors"
	"fmt"
	"io"
)

// Rotate empties the table, once its rows are safe at the end of the one at path+".old".
func (f *File) Rotate() error {
	if !f.hasHeader() {
		return nil
	}
	old, err := OpenFile(f.file.Name()+".old", f.format)
	if err != nil {
		return err
	}
	if err := errors.Join(old.settle(f.copyRows(old)), old.Close()); err != nil {
		return fmt.Errorf("table %s.old: %w", f.file.Name(), err)
	}
	f.size, f.writer.started = 0, false
	return f.cutBack()
}

// copyRows leaves out the header row and the byte order mark, which belong at a file's start.
func (f *File) copyRows(to *File) error {
	rows := bufio.NewReader(io.NewSectionReader(f.file, 0, f.size))
	var err error
	if f.writer.layout.header != "" {
		err = skipLine(rows)
	} else if front, _ := rows.Peek(len(byteOrderMark)); string(front) == byteOrderMark {
		_, err = rows.Discard(len(front))
	}
	if err := errors.Join(err, to.writer.Write(nil)); err != nil {
		return err
	}
	_, err = rows.WriteTo(to.file)
	return err
}

// skipLine reads past the next LF, CRLF or CR.
func skipLine(in *bufio.Reader) error {
	for afterCR := false; ; {
		c, err := in.ReadByte()
		if err != nil || c == '\n' {
			return err
		}
		if afterCR {
			return in.UnreadByte()
		}
		afterCR = c == '\r'
	}
}
