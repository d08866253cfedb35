package history

import (
	"bytes"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/waybill-go/waybill/broker"
)

// The groups that read the orders.
const (
	Workers  = "workers"  // finish every order
	Pollers  = "pollers"  // the same
	Awaiters = "awaiters" // await the rush orders
	Copiers  = "copiers"  // copy every order to another topic, exactly once
)

const (
	perWriter = 1_000_000_000
	perOrder  = 10_000 * perWriter
	maxOrder  = math.MaxInt64/perOrder - 1
	keys      = 61
	rushEvery = 200
	prefix    = `<Order OrderNo="`
)

// An ID names a message, and determines its key and value. Each start of a
// client is a new writer, whose IDs rise in the order of its calls.
type ID int64

const (
	// Marker is the ID of the messages that mark the end of a log. They are no part of the workload.
	Marker ID = 0
	// Garbled is the ID of a message whose key and value nobody sent.
	Garbled ID = -1
)

// FirstID is the first message of a writer. Writers count from 1.
func FirstID(writer int) ID { return ID(writer)*perWriter + 1 }

// Writer is who made the ID.
func (id ID) Writer() int { return int(id % perOrder / perWriter) }

// Of returns the ID as an event of an order. Orders count from 1, and after the last they start again.
func (id ID) Of(order int64) ID { return ID((order-1)%maxOrder+1)*perOrder + id }

// Order is the order that the message is an event of, or 0.
func (id ID) Order() int64 { return int64(id / perOrder) }

// Key is the message's key. All writers share the keys.
func (id ID) Key() string {
	if id.Order() > 0 {
		return "O" + strconv.FormatInt(id.Order(), 10)
	}
	return "C" + strconv.Itoa(int(id%keys))
}

// Rush reports whether the Awaiters are after the message.
func (id ID) Rush() bool { return id%rushEvery == 1 }

// Value is the message's XML.
func (id ID) Value() []byte {
	return fmt.Appendf(nil, prefix+`%d" Customer="%s" Rush="%t">%s</Order>`, id, id.Key(), id.Rush(), strings.Repeat("x", int(id%199)))
}

// An Entry is a message and, where that is known, its place.
type Entry struct {
	ID        ID    `json:"id"`
	Partition int32 `json:"p,omitempty"`
	Offset    int64 `json:"o,omitempty"`
}

func (e Entry) String() string { return fmt.Sprintf("%d at %d@%d", e.ID, e.Partition, e.Offset) }

// Entries identifies received messages, and leaves out the markers.
func Entries(messages ...broker.Message) []Entry {
	entries := make([]Entry, 0, len(messages))
	for _, m := range messages {
		digits, _, _ := bytes.Cut(bytes.TrimPrefix(m.Value, []byte(prefix)), []byte{'"'})
		n, err := strconv.ParseUint(string(digits), 10, 63)
		id := ID(n)
		if err != nil || !bytes.Equal(m.Value, id.Value()) || string(m.Key) != id.Key() {
			id = Garbled
		}
		if id != Marker {
			entries = append(entries, Entry{id, m.Partition, m.Offset})
		}
	}
	return entries
}
