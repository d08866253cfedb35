package wasm

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
)

// This file reads a watched file, and tells whether it is whole.

// copyWatched copies the file at path, of at most limit bytes. It opens the path anew, and so follows
// a rename or a changed link.
func copyWatched(to io.Writer, path string, limit int) error {
	// Opening a named pipe would block until it has a writer.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return errors.New("only a regular file can be watched")
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	n, err := io.Copy(to, io.LimitReader(file, int64(limit)+1))
	if n > int64(limit) {
		return exceeded("MaxModuleBytes", limit)
	}
	return err
}

func readWatched(path string, limit int) ([]byte, error) {
	var content bytes.Buffer
	err := copyWatched(&content, path, limit)
	return content.Bytes(), err
}

// hashWatched is hashOf for a file, without holding it in memory.
func hashWatched(path string, limit int) (string, error) {
	hash := sha256.New()
	if err := copyWatched(hash, path, limit); err != nil {
		return "", err
	}
	return fmt.Sprintf("%x", hash.Sum(nil)), nil
}

func hashOf(module []byte) string { return fmt.Sprintf("%x", sha256.Sum256(module)) }

var errCutShort = errors.New("the file is cut short")

// checkWhole returns an error unless module has all that decides how it behaves.
//
// The format has no mark at its end. Cut after its code, a module is valid, and runs with zeros for
// all its constants. So it must reach its data, which is the last section that matters, or its
// names, which come after the data.
func checkWhole(module []byte) error {
	const (
		header                 = "\x00asm\x01\x00\x00\x00"
		customID, dataID       = 0, 11
		namesStart, sizeLength = "\x04name", binary.MaxVarintLen32
	)
	rest, ok := bytes.CutPrefix(module, []byte(header))
	switch {
	case !ok && bytes.HasPrefix([]byte(header), module):
		return fmt.Errorf("%w: it has %d bytes", errCutShort, len(module))
	case !ok:
		return nil // loading says what it is
	}
	whole := false
	for len(rest) > 0 {
		id := rest[0]
		size, n := binary.Uvarint(rest[1:min(len(rest), 1+sizeLength)])
		if n <= 0 || size > uint64(len(rest)-1-n) {
			return fmt.Errorf("%w: it ends within a section", errCutShort)
		}
		if size == 0 { // no section is empty
			return fmt.Errorf("%w: it has zeros where a section should be", errCutShort)
		}
		content := rest[1+n:][:size]
		rest = rest[1+n+len(content):]
		if id != customID {
			whole = id == dataID
		} else if bytes.HasPrefix(content, []byte(namesStart)) {
			whole = true
		}
	}
	if !whole {
		return fmt.Errorf(`%w: it ends before its data section; if the module needs no data, give it an empty segment, (data "")`, errCutShort)
	}
	return nil
}
