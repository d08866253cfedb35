package transport

import (
	"encoding/binary"
	"encoding/hex"
	"math/big"
	"slices"

	"github.com/waybill-go/waybill/broker"
)

// A Query asks for Count messages from offset From on. The server has no limit in bytes, so the other
// fields say how much of its reply to keep in memory.
type Query struct {
	From  int64
	Count int
	// SkipFrom leaves the message at From out of Page.Messages. Page.First still describes it.
	SkipFrom bool
	// MaxBytes limits the total size of the messages kept. With 0, none is kept.
	MaxBytes int
	// AtLeastOne keeps a first message that exceeds MaxBytes.
	AtLeastOne bool

	// fromTime, if not 0, makes this a poll by time, in microseconds, and From is ignored.
	fromTime int64
	// resyncAt is the message at which to start decoding a poll by time, if it lies behind a partial
	// message.
	resyncAt *OffsetAndTime
	// wantIDs asks for Page.ids.
	wantIDs bool
}

// skips reports whether the query leaves out the message at an offset, whatever its size.
func (q Query) skips(offset int64) bool { return q.MaxBytes <= 0 || q.SkipFrom && offset <= q.From }

// An OffsetAndTime identifies a message. The time tells it from other messages that have had the same
// offset.
type OffsetAndTime struct {
	Offset int64
	Time   int64 // the server's, in microseconds
	// Missing says that the offset is in a Hole. Time is then that of the next message, or
	// math.MaxInt64 if there is none.
	Missing bool
}

// A Page is the reply to a poll.
type Page struct {
	// First describes the reply's first message, even if that wasn't kept. It is nil if the reply had
	// none.
	First    *OffsetAndTime
	Messages []broker.Message
	// Full is whether messages were dropped because of Query.MaxBytes.
	Full bool
	// End is at most the partition's end offset. It means nothing if the reply had no messages.
	End int64
	// Hole is set in place of Messages if the next offsets have nothing to read.
	Hole *Hole

	ids             []messageID // the IDs of Messages, if the query wants them
	seenCount       int         // how many message headers were read, whether or not the messages were kept
	lastOffset      int64       // the offset of the last of those
	outOfOrder      bool        // whether their offsets weren't consecutive
	endsOnBoundary  bool        // whether the reply is known to end with a whole message; only TCP shows that
	hasIndexEntries bool        // whether the server found index entries, whatever bytes they point at
	resynced        bool        // whether the first message was found behind a partial one
}

// A Hole is a range of offsets at which a crash has left nothing to read. It begins at Page.First, or
// right after it if the query skips that message.
type Hole struct {
	To int64 // the first offset after the hole
	// Lost is whether the hole may have held messages that aren't stored at other offsets.
	Lost bool
}

// observe records the header of a message in the reply.
func (p *Page) observe(offset, micros int64) {
	if p.seenCount == 0 {
		p.First = &OffsetAndTime{Offset: offset, Time: micros}
	} else if offset != p.lastOffset+1 {
		p.outOfOrder = true
	}
	p.seenCount, p.lastOffset = p.seenCount+1, offset
}

// inOrder reports whether the reply has consecutive offsets, and none before or beyond what the query
// asked for.
func (p *Page) inOrder(q Query) bool {
	return p.seenCount > 0 && !p.outOfOrder && p.First.Offset >= q.From && p.seenCount <= q.Count
}

// complete reports whether the reply has as many messages as an intact log would have given.
func (p *Page) complete(q Query) bool {
	return p.lastOffset < p.End && (p.Full || p.seenCount == q.Count || p.lastOffset == p.End-1)
}

func (p *Page) hasID(id messageID) bool { return slices.Contains(p.ids, id) }

// trim keeps only Messages[i:j].
func (p *Page) trim(i, j int) {
	p.Messages = p.Messages[i:j]
	if p.ids != nil {
		p.ids = p.ids[i:j]
	}
	p.resynced = p.resynced && i == 0
}

// A messageID is Iggy's 128-bit ID of a message, in little-endian order. The server replaces a zero ID
// with a random one.
type messageID [16]byte

// The upper halves of the IDs that Waybill gives.
const (
	// canaryID marks a message that its sender reads back. The lower half is random.
	canaryID uint64 = 0x5761_7962_696c_6c31
	// resendID marks the second copy of a canary. The lower half is the offset at which the first
	// couldn't be read.
	resendID uint64 = 0x5761_7962_696c_6c32
)

func newID(kind, number uint64) (id messageID) {
	binary.LittleEndian.PutUint64(id[:], number)
	binary.LittleEndian.PutUint64(id[8:], kind)
	return id
}

// isReadBack reports whether the message's sender reads it back, and so reports it as stored only if
// both transports can read it.
func (id messageID) isReadBack() bool {
	kind := le.Uint64(id[8:])
	return kind == canaryID || kind == resendID
}

// uuid returns the ID as an HTTP send takes it.
func (id messageID) uuid() string {
	slices.Reverse(id[:])
	text := hex.EncodeToString(id[:])
	return text[:16] + "-" + text[16:] // without a dash, digits alone would be read as decimal
}

// parseID reads the decimal ID in an HTTP reply. It returns zero for anything else.
func parseID(text string) (id messageID) {
	const maxDigits = 39
	if len(text) > maxDigits {
		return id
	}
	if n, ok := new(big.Int).SetString(text, 10); ok && n.BitLen() <= 8*len(id) {
		slices.Reverse(n.FillBytes(id[:]))
	}
	return id
}
