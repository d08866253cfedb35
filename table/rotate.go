package table

import (
	"bufio"
	"errors"
	"fmt"
	"io"
)

// Rotate appends the rows to the table at path+".old", syncs that, and then empties this one.
func (f *File) Rotate() error {
	if !f.hasHeader() {
		return nil
	}
	old, err := OpenFile(f.file.Name()+".old", f.format)
	if err != nil {
		return err
	}
	if err := errors.Join(old.syncOrRollBack(f.copyRows(old)), old.Close()); err != nil {
		return fmt.Errorf("table %s.old: %w", f.file.Name(), err)
	}
	f.size, f.writer.wroteHeader = 0, false
	return f.truncate()
}

// copyRows appends f's rows to another table, without the header row and the byte order mark.
func (f *File) copyRows(to *File) error {
	rows := bufio.NewReader(io.NewSectionReader(f.file, 0, f.size))
	var err error
	if f.writer.layout.header != "" {
		err = skipLine(rows)
	} else if head, _ := rows.Peek(len(byteOrderMark)); string(head) == byteOrderMark {
		_, err = rows.Discard(len(head))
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
