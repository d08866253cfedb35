package records

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// An decompressor reads a compressed batch as a stream, and can be used again.
type decompressor interface {
	io.Reader
	Reset(io.Reader) error
}

// decompressors has a pool for each codec, by its number in a batch's attributes.
var decompressors = map[uint16]*sync.Pool{
	1: {New: func() any { return new(gzip.Reader) }},
	2: {New: func() any { return new(snappyReader) }},
	3: {New: func() any { return lz4Reader{lz4.NewReader(nil)} }},
	4: {New: func() any {
		r, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1)) // the option is valid, and starts no goroutine
		return r
	}},
}

// A stream reads the records of one compressed batch, through a decompressor from its codec's pool.
type stream struct {
	decompressor
	source *bytes.Buffer
	pool   *sync.Pool
}

func openStream(codec uint16, body []byte) (*stream, error) {
	pool := decompressors[codec]
	if pool == nil {
		return nil, fmt.Errorf("compression codec %d: %w", codec, errors.ErrUnsupported)
	}
	s := &stream{pool.Get().(decompressor), bytes.NewBuffer(body), pool}
	// The wrapper hides that the source is a bytes.Buffer, which zstd would decompress all at once.
	return s, damaged(s.Reset(struct{ io.Reader }{s.source}))
}

func (s *stream) close() {
	*s.source = bytes.Buffer{} // or the pool would keep the whole reply alive
	s.pool.Put(s.decompressor)
}

// damaged turns a codec's error into errDamaged. It doesn't wrap the cause, because an io.EOF would be taken
// for a broken connection.
func damaged(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %s", errDamaged, err.Error())
}

type lz4Reader struct{ *lz4.Reader }

func (r lz4Reader) Reset(source io.Reader) error {
	r.Reader.Reset(source)
	return nil
}

// A snappyReader reads one bare block, or the blocks in the framing of Java's client.
type snappyReader struct {
	compressed bytes.Buffer
	framed     bool
	block      []byte
	unread     []byte
}

func (r *snappyReader) Reset(source io.Reader) error {
	const framing, framingSize = "\x82SNAPPY\x00", 16
	r.compressed.Reset()
	_, err := r.compressed.ReadFrom(source)
	r.unread, r.framed = nil, bytes.HasPrefix(r.compressed.Bytes(), []byte(framing))
	if r.framed {
		r.compressed.Next(framingSize)
	}
	return err
}

func (r *snappyReader) Read(p []byte) (n int, err error) {
	// Snappy can't do better than 22 to 1, and the library would allocate whatever a block claims.
	const bestRatio = 32
	for len(r.unread) == 0 {
		size := r.compressed.Len()
		if size == 0 {
			return 0, io.EOF
		}
		if r.framed && size >= 4 {
			size = int(min(binary.BigEndian.Uint32(r.compressed.Next(4)), uint32(size)))
		}
		packed := r.compressed.Next(size)
		if claimed, err := snappy.DecodedLen(packed); err != nil || claimed > bestRatio*len(packed) {
			return 0, snappy.ErrCorrupt
		}
		if r.block, err = snappy.Decode(r.block[:cap(r.block)], packed); err != nil {
			return 0, err
		}
		r.unread = r.block
	}
	n = copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}
