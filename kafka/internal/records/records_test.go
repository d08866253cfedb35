package records

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"math"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/waybill-go/waybill/broker"
)

// A compression is a Codec, by its number in a batch's attributes.
type compression int8

const (
	noCodec compression = iota
	gzipCodec
	snappyCodec
	lz4Codec
	zstdCodec
)

var codecs = []compression{noCodec, gzipCodec, snappyCodec, lz4Codec, zstdCodec}

func (c compression) Code() int8 { return int8(c) }

func (c compression) NewWriter(w io.Writer) io.WriteCloser {
	switch c {
	case gzipCodec:
		return gzip.NewWriter(w)
	case snappyCodec:
		return javaSnappyWriter{w}
	case lz4Codec:
		return lz4.NewWriter(w)
	}
	encoder, _ := zstd.NewWriter(w, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20)) // the options are valid
	return encoder
}

// A javaSnappyWriter frames its blocks as Java's client does. It takes one Write.
type javaSnappyWriter struct{ to io.Writer }

func (w javaSnappyWriter) Write(p []byte) (int, error) {
	_, err := w.to.Write(xerial.Encode(nil, p))
	return len(p), err
}

func (javaSnappyWriter) Close() error { return nil }

// stored returns a batch as a server would keep it.
func stored(offset, producer int64, attributes byte, c compression, messages ...*broker.Message) []byte {
	var codec Codec
	if c != noCodec {
		codec = c
	}
	batch, err := Append(nil, messages, codec)
	if err != nil {
		panic(err)
	}
	binary.BigEndian.PutUint64(batch[baseOffsetAt:], uint64(offset))
	binary.BigEndian.PutUint64(batch[producerIDAt:], uint64(producer))
	batch[attributesAt+1] |= attributes
	return seal(batch)
}

func seal(batch []byte) []byte {
	binary.BigEndian.PutUint32(batch[lengthAt:], uint32(len(batch)-leaderEpochAt))
	binary.BigEndian.PutUint32(batch[checksumAt:], crc32.Checksum(batch[attributesAt:], castagnoli))
	return batch
}

func text(value string) *broker.Message {
	return &broker.Message{Value: []byte(value), Time: time.UnixMilli(1)}
}

func read(batches []byte, from int64) ([]broker.Message, int64, error) {
	return readBy(math.MaxInt32, batches, from)
}

// readBy reads all, limit bytes at a time.
func readBy(limit int, batches []byte, from int64, aborted ...AbortedTx) (all []broker.Message, next int64, err error) {
	d := Decoder{Next: from, Batches: batches, Aborted: aborted, MaxMessageBytes: 1 << 20}
	for !d.Done() {
		var messages []broker.Message
		messages, _, err = d.Read(limit)
		all = append(all, messages...)
	}
	return all, d.Next, err
}

func drawLimit(t *rapid.T) int { return 1 << rapid.IntRange(0, 22).Draw(t, "limit's exponent") }

func TestMessagesSurviveUnchanged(t *testing.T) {
	field := rapid.Custom(func(t *rapid.T) []byte {
		if rapid.Bool().Draw(t, "nil") {
			return nil
		}
		return bytes.Repeat(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes"), rapid.IntRange(0, 300).Draw(t, "times"))
	})
	rapid.Check(t, func(t *rapid.T) {
		want := make([]broker.Message, rapid.IntRange(1, 6).Draw(t, "count"))
		sent, limit := make([]*broker.Message, len(want)), HeaderSize
		for i := range want {
			m := &want[i]
			m.Offset, m.Time = int64(i), time.UnixMilli(rapid.Int64Range(0, 1<<50).Draw(t, "time"))
			m.Key, m.Value = field.Draw(t, "key"), field.Draw(t, "value")
			for _, name := range rapid.SliceOfN(rapid.SampledFrom([]string{"", "a", "größe"}), 0, 3).Draw(t, "names") {
				m.Headers = append(m.Headers, broker.Header{Key: name, Value: field.Draw(t, "header")})
			}
			sent[i], limit = m, limit+MaxSize(m)
		}
		batch := stored(0, -1, 0, rapid.SampledFrom(codecs).Draw(t, "codec"), sent...)
		got, next, err := readBy(drawLimit(t), batch, 0)
		if err != nil || next != int64(len(want)) || !reflect.DeepEqual(got, want) || len(batch) > limit {
			t.Fatalf("read %v up to %d from %d bytes, of at most %d: %v", got, next, len(batch), limit, err)
		}
	})
}

// Three producers and one without transactions write in turns, and a fetch gets any stretch of that.
func TestOnlyCommittedMessagesAreRead(t *testing.T) {
	type rollback struct {
		AbortedTx
		marker int64
	}
	rapid.Check(t, func(t *rapid.T) {
		var (
			batches   [][]byte
			ends      []int64
			end       int64
			visible   []int64
			rollbacks []rollback
			open      [4][]int64
		)
		add := func(producer int64, attributes byte, messages ...*broker.Message) {
			batches = append(batches, stored(end, producer, attributes, noCodec, messages...))
			end += int64(len(messages))
			ends = append(ends, end)
		}
		finish := func(producer int64) {
			if len(open[producer]) == 0 {
				return
			}
			marker := &broker.Message{Key: []byte{0, 0, 0, 0}}
			if rapid.Bool().Draw(t, "commit") {
				marker.Key[3], visible = 1, append(visible, open[producer]...)
			} else {
				rollbacks = append(rollbacks, rollback{AbortedTx{ProducerID: producer, FirstOffset: open[producer][0]}, end})
			}
			open[producer] = nil
			add(producer, transactionalBit|controlBit, marker)
		}
		for _, producer := range rapid.SliceOfN(rapid.Int64Range(0, 3), 1, 40).Draw(t, "turns") {
			switch {
			case producer == 0:
				visible = append(visible, end, end+1)
				add(-1, 0, text("a"), text("b"))
			case rapid.Bool().Draw(t, "ends") && len(open[producer]) > 0:
				finish(producer)
			default:
				open[producer] = append(open[producer], end, end+1)
				add(producer, transactionalBit, text("a"), text("b"))
			}
		}
		for producer := range int64(len(open)) {
			finish(producer)
		}

		from := rapid.Int64Range(0, end-1).Draw(t, "from")
		first := slices.IndexFunc(ends, func(end int64) bool { return end > from })
		last := rapid.IntRange(first, len(batches)-1).Draw(t, "last")
		data := slices.Concat(batches[first : last+1]...)
		if last+1 < len(batches) {
			data = append(data, batches[last+1][:rapid.IntRange(0, len(batches[last+1])-1).Draw(t, "cut")]...)
		}
		var aborted []AbortedTx
		for _, r := range rollbacks {
			if r.marker >= from {
				aborted = append(aborted, r.AbortedTx)
			}
		}
		messages, next, err := readBy(drawLimit(t), data, from, aborted...)
		var got []int64
		for _, m := range messages {
			got = append(got, m.Offset)
		}
		slices.Sort(visible)
		want := slices.DeleteFunc(visible, func(offset int64) bool { return offset < from || offset >= ends[last] })
		if err != nil || next != ends[last] || !slices.Equal(got, want) {
			t.Fatalf("read %v up to %d, want %v up to %d: %v", got, next, want, ends[last], err)
		}
	})
}

func TestCompactedBatchesKeepTheirEnds(t *testing.T) {
	thinned := stored(10, -1, 0, noCodec, text("kept"))
	binary.BigEndian.PutUint32(thinned[lastOffsetDeltaAt:], 4)
	emptied := stored(20, -1, byte(gzipCodec), noCodec, text("a"), text("b"))[:HeaderSize]
	binary.BigEndian.PutUint32(emptied[countAt:], 0)
	for _, c := range []struct {
		batch      []byte
		from, next int64
		count      int
	}{{thinned, 3, 15, 1}, {thinned, 11, 15, 0}, {emptied, 15, 22, 0}} {
		if got, next, err := read(seal(c.batch), c.from); err != nil || next != c.next || len(got) != c.count {
			t.Errorf("from %d: %d messages up to %d: %v", c.from, len(got), next, err)
		}
	}
}

func TestABadBatchStopsTheReadingBeforeIt(t *testing.T) {
	flipped := stored(1, -1, 0, noCodec, text("b"))
	flipped[len(flipped)-2] ^= 1
	miscounted := stored(1, -1, 0, noCodec, text("a long enough value"), text("c"))
	binary.BigEndian.PutUint32(miscounted[countAt:], 3)
	for name, c := range map[string]struct {
		batch []byte
		want  error
	}{
		"flipped bit": {flipped, errDamaged},
		"miscounted":  {seal(miscounted), errDamaged},
		"not gzip":    {stored(1, -1, byte(gzipCodec), noCodec, text("b")), errDamaged},
		"new codec":   {stored(1, -1, 7, noCodec, text("b")), errors.ErrUnsupported},
		"not snappy":  {stored(1, -1, byte(snappyCodec), noCodec, text("b")), errDamaged},
		"bomb":        {stored(1, -1, 0, zstdCodec, &broker.Message{Value: make([]byte, 2<<20)}), broker.ErrTooLarge},
	} {
		got, next, err := read(slices.Concat(stored(0, -1, 0, noCodec, text("a")), c.batch, stored(5, -1, 0, noCodec, text("z"))), 0)
		if !errors.Is(err, c.want) || len(got) != 1 || next != 1 {
			t.Errorf("%s: %d messages up to %d: %v", name, len(got), next, err)
		}
	}
}

func TestTheFormatBeforeKafka011IsRead(t *testing.T) {
	const sizeEnd, checksumEnd = 12, 16
	old := kmsg.MessageV1{Magic: 1, Value: []byte("a")}
	encoded := old.AppendTo(nil)
	old.MessageSize, old.CRC = int32(len(encoded)-sizeEnd), int32(crc32.ChecksumIEEE(encoded[checksumEnd:]))
	got, next, err := read(slices.Concat(old.AppendTo(nil), stored(1, -1, 0, noCodec, text("b"))), 0)
	if err != nil || next != 2 || len(got) != 2 || string(got[0].Value)+string(got[1].Value) != "ab" {
		t.Fatalf("read %v up to %d: %v", got, next, err)
	}
}

func TestALargeBatchIsDecompressedOnlyAsFarAsItIsRead(t *testing.T) {
	const count, size = 400, 50_000
	messages := slices.Repeat([]*broker.Message{{Value: make([]byte, size)}}, count)
	for _, codec := range codecs[1:] {
		d, total := Decoder{Batches: stored(0, -1, 0, codec, messages...), MaxMessageBytes: 1 << 20}, 0
		for !d.Done() {
			got, _, err := d.Read(2 * size)
			total += len(got)
			if err != nil || len(got) != 2 || len(d.open.rest) > decompressStep {
				t.Fatalf("codec %d: read %d messages, with %d more bytes decompressed: %v", codec, len(got), len(d.open.rest), err)
			}
		}
		if total != count {
			t.Errorf("codec %d: read %d messages", codec, total)
		}
	}
}

func TestSnappyIsReadWithoutFraming(t *testing.T) {
	plain := stored(0, -1, byte(snappyCodec), noCodec, text("a"))
	got, _, err := read(seal(append(plain[:HeaderSize:HeaderSize], snappy.Encode(nil, plain[HeaderSize:])...)), 0)
	if err != nil || len(got) != 1 || string(got[0].Value) != "a" {
		t.Fatalf("read %v: %v", got, err)
	}
}

func FuzzDecoder(f *testing.F) {
	m := text(string(bytes.Repeat([]byte("order "), 50)))
	m.Headers = []broker.Header{{Key: "h", Value: []byte("v")}}
	for _, codec := range codecs {
		f.Add(stored(3, 1, 0, codec, m, m), int64(4))
	}
	f.Add(stored(3, 1, transactionalBit|controlBit, noCodec, &broker.Message{Key: make([]byte, 4)}), int64(0))
	f.Fuzz(func(t *testing.T, data []byte, from int64) {
		inputs := [][]byte{data}
		if len(data) >= HeaderSize {
			inputs = append(inputs, seal(slices.Clone(data))) // to get past the checksum
		}
		for _, input := range inputs {
			messages, next, _ := readBy(1<<(len(input)%20), input, from)
			least := from
			for _, m := range messages {
				if m.Offset < least {
					t.Fatalf("offset %d is below %d", m.Offset, least)
				}
				least = m.Offset + 1
			}
			if next < least {
				t.Fatalf("next is %d, below %d", next, least)
			}
		}
	})
}
