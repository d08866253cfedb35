package lines

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
)

// A Reader returns at most one line from each Read. So Line is right even under a parser with a buffer
// of its own, and a line from a pipe is passed on without waiting for the next.
type Reader struct {
	in     *bufio.Reader
	line   int
	last   byte
	offset int64
	limit  Limit
	err    error
}

// A Limit is an offset past which a Reader fails.
type Limit struct {
	end  int64
	what string
	mib  int64
}

// NewReader returns a Reader of text, which it passes on unchanged.
func NewReader(text io.Reader) *Reader {
	return &Reader{in: bufio.NewReaderSize(text, 64<<10), last: '\n', limit: Limit{end: math.MaxInt64}}
}

// Line returns the number of the line that was last read from.
func (r *Reader) Line() int { return r.line }

// AtLineEnd reports whether all of that line has been read.
func (r *Reader) AtLineEnd() bool { return r.last == '\n' || r.last == '\r' }

// Err returns the error that ended reading, unless that is io.EOF.
func (r *Reader) Err() error {
	if errors.Is(r.err, io.EOF) {
		return nil
	}
	return r.err
}

// Limit makes reading fail after mib more MiB. what names the thing being read, for the error. It
// returns the previous limit, for Restore.
func (r *Reader) Limit(what string, mib int64) (replaced Limit) {
	replaced, r.limit = r.limit, Limit{r.offset + mib<<20, what, mib}
	return replaced
}

// Restore puts back a limit that was replaced.
func (r *Reader) Restore(limit Limit) { r.limit = limit }

func (r *Reader) Read(p []byte) (int, error) {
	piece, err := r.next(len(p))
	return copy(p, piece), err
}

// next returns up to size bytes of one line, which are valid until the next call.
// The LF of a CRLF comes alone, since it isn't waited for.
func (r *Reader) next(size int) ([]byte, error) {
	if r.err == nil {
		_, r.err = r.in.Peek(1)
	}
	if r.err == nil && r.offset > r.limit.end {
		r.err = fmt.Errorf("%s is longer than %d MiB", r.limit.what, r.limit.mib)
	}
	if r.err != nil || size == 0 {
		return nil, r.err
	}
	piece, _ := r.in.Peek(min(size, r.in.Buffered()))
	piece = piece[:min(lineEnd(piece)+1, len(piece))]
	if r.last == '\n' || r.last == '\r' && piece[0] != '\n' {
		r.line++
	}
	r.last, r.offset = piece[len(piece)-1], r.offset+int64(len(piece))
	_, err := r.in.Discard(len(piece))
	return piece, err
}

// lineEnd returns the index of the first CR or LF, or else len(data). bytes.IndexAny is slow, so it
// looks for each in turn, in small blocks because one of the two may be absent from all of data.
func lineEnd(data []byte) (end int) {
	for block := range slices.Chunk(data, 512) {
		before, _, lf := bytes.Cut(block, []byte("\n"))
		before, _, cr := bytes.Cut(before, []byte("\r"))
		end += len(before)
		if lf || cr {
			break
		}
	}
	return end
}
