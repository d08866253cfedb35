// Package lines reads users' text files line by line, with any line ends, with or without a
// byte order mark, and within limits on size.
package lines

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"math"
	"os"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxLineMiB = 128 // above any broker's message limit
	maxFileMiB = 8   // far above a system's whole list of certificates
)

// Text returns r without its byte-order mark, and as UTF-8 if that marks it as UTF-16.
func Text(r io.Reader) io.Reader {
	return transform.NewReader(r, eagerBOM{unicode.BOMOverride(transform.Nop)})
}

// eagerBOM lets a first line of one character through at once. BOMOverride alone would wait for a
// third byte, which on a pipe may never come.
type eagerBOM struct{ transform.Transformer }

func (p eagerBOM) Transform(dst, src []byte, atEOF bool) (nDst, nSrc int, err error) {
	return p.Transformer.Transform(dst, src, atEOF || len(src) == 2 && src[0] < utf8.RuneSelf && src[1] == '\n')
}

// Each calls use for every line that isn't blank, without its LF, CRLF or CR. The
// line is valid during the call, and an error gains its number.
func Each(r io.Reader, use func(number int, line []byte) error) error {
	in := NewReader(Text(r))
	var pieces [][]byte // the parts so far of a line that is longer than the buffer
	for more := true; more; {
		if len(pieces) == 0 {
			in.Limit("the line", maxLineMiB)
		}
		line, err := in.next(math.MaxInt)
		more = err == nil
		switch {
		case in.Err() != nil: // don't pass on an incomplete line
			return fmt.Errorf("line %d: %w", max(1, in.Line()), err)
		case more && !in.AtLineEnd():
			pieces = append(pieces, bytes.Clone(line))
			continue
		case more:
			line = line[:len(line)-1]
		}
		if len(pieces) > 0 {
			line, pieces = bytes.Join(append(pieces, line), nil), nil
		}
		if len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		if err := use(in.Line(), line); err != nil {
			return fmt.Errorf("line %d: %w", in.Line(), err)
		}
	}
	return nil
}

// ReadFile returns the lines of a small file, such as a certificate or a token,
// each trimmed and with an LF.
func ReadFile(name string) (text []byte, err error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	in := NewReader(file)
	in.Limit(name, maxFileMiB)
	err = Each(in, func(_ int, line []byte) error {
		text = append(append(text, bytes.TrimSpace(line)...), '\n')
		return nil
	})
	return text, cmp.Or(in.Err(), err)
}
