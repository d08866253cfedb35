package transport

import (
	"encoding/binary"
	"encoding/hex"
	"math/big"
	"slices"

	"github.com/waybill-go/waybill/broker"
)

// A Query asks for Count messages from offset From on. The server knows no limit
// in bytes, so the rest says how much of its reply to hold in memory.
type Query struct {
	From  int64
	Count int
	// Overlap leaves out the message at From, of which only the Stamp is wanted.
	Overlap bool
	// MaxBytes limits the messages kept. With 0, none is.
	MaxBytes int
	// AtLeastOne keeps a first message that exceeds MaxBytes.
	AtLeastOne bool

	since    int64  // if not 0, the poll is by this time, in place of From
	resumeAt *Stamp // in a poll by time, the first entry's message, if it lies behind part of an orphan
	ids      bool   // whether the messages' IDs are wanted
}

// skips reports whether the query leaves out the message at an offset, whatever its size.
func (q Query) skips(offset int64) bool { return q.MaxBytes <= 0 || q.Overlap && offset <= q.From }

// A Stamp tells a message from others that have had its offset.
type Stamp struct {
	Offset int64
	Time   int64 // the server's, in microseconds
	// Blank says that a crash has left nothing to read at the offset. Time
	// is then the next message's, or the highest if there is none.
	Blank bool
}

// A Page is the reply to a poll.
type Page struct {
	// First is of the reply's first message, kept or not. It is nil if there was none.
	First    *Stamp
	Messages []broker.Message
	// Cut is whether messages were dropped for lack of room.
	Cut bool
	// End is no more than the partition's end. It means nothing without messages.
	End int64
	// Torn is set in place of Messages, if the offsets that come next have none.
	Torn *Tear

	ids      []messageID // of Messages, if the query asks
	seen     int         // how many messages the reply was read for, kept or not
	last     int64       // the offset of the last of those
	disorder bool        // whether one of them didn't follow the one before
	whole    bool        // whether its bytes are known to end with a whole message, which only TCP shows
	indexed  bool        // whether the server found entries in its index, whatever the log held there
	resumed  bool        // whether the first of them lay behind part of an orphan
}

// A Tear is a run of offsets at which a crash has left nothing to read.
type Tear struct {
	To int64 // the offset after it
	// Lost is whether it may have held messages that aren't stored elsewhere.
	Lost bool
}

// see takes note of a message in the reply.
func (p *Page) see(offset, micros int64) {
	if p.seen == 0 {
		p.First = &Stamp{Offset: offset, Time: micros}
	} else if offset != p.last+1 {
		p.disorder = true
	}
	p.seen, p.last = p.seen+1, offset
}

// orderly reports whether the page has a run of offsets that answers the query.
func (p *Page) orderly(q Query) bool {
	return p.seen > 0 && !p.disorder && p.First.Offset >= q.From && p.seen <= q.Count
}

// complete reports whether it has as many as the log should have given.
func (p *Page) complete(q Query) bool {
	return p.last < p.End && (p.Cut || p.seen == q.Count || p.last == p.End-1)
}

func (p *Page) find(id messageID) bool { return slices.Contains(p.ids, id) }

// keep drops the messages that aren't from place i to j-1.
func (p *Page) keep(i, j int) {
	p.Messages = p.Messages[i:j]
	if p.ids != nil {
		p.ids = p.ids[i:j]
	}
	p.resumed = p.resumed && i == 0
}

// A messageID is Iggy's 128-bit one, in little-endian order. The server makes one up for zero.
type messageID [16]byte

// The upper halves of the IDs that Waybill gives.
const (
	// trialID is followed by a random number. Its sender reads the message back.
	trialID uint64 = 0x5761_7962_696c_6c31 // "Waybill1"
	// repeatID is followed by the offset at which a trial couldn't be read.
	repeatID uint64 = 0x5761_7962_696c_6c32
)

func newID(kind, number uint64) (id messageID) {
	binary.LittleEndian.PutUint64(id[:], number)
	binary.LittleEndian.PutUint64(id[8:], kind)
	return id
}

// readBack reports whether the message's sender says "stored" only if it can be read over both transports.
func (id messageID) readBack() bool {
	kind := le.Uint64(id[8:])
	return kind == trialID || kind == repeatID
}

// uuid is the form that a send over HTTP takes.
func (id messageID) uuid() string {
	slices.Reverse(id[:])
	text := hex.EncodeToString(id[:])
	return text[:16] + "-" + text[16:] // without a dash, digits alone would be read as decimal
}

// parseID reads the decimal form in a reply. It is zero if it can't.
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
