package sender

import (
	"time"

	"github.com/antchfx/xmlquery"

	"github.com/waybill-go/waybill/broker"
)

// A Message is something to send. It is copied, so the caller may reuse its
// buffers as soon as the call returns.
type Message struct {
	// Value is sent byte for byte. nil, without a Document or an Object, is a tombstone.
	Value []byte
	// Immutable is a promise never to change Value's bytes, which spares their copy.
	Immutable bool
	// Document is for callers who hold parsed XML. The XPath key is read from it,
	// and if Value is nil, its text is sent.
	Document *xmlquery.Node
	// Object is a Go value to send in place of a Value. An [ObjectEncoder] encodes it.
	// Otherwise encoding/json makes it the Value.
	Object any
	// Key, if not nil, replaces the sender's key, and no path or function is evaluated.
	Key []byte
	// Headers follow the sender's.
	Headers []broker.Header
	// Partition, if set, replaces the sender's choice.
	Partition *int32
	// Time defaults to now.
	Time time.Time
}

// A Receipt says where a message is stored. With an error, only Topic and Key
// are known, and Partition and Offset are -1.
type Receipt struct {
	Topic     string
	Partition int32
	// Offset is broker.UnknownOffset on a backend that doesn't tell it.
	Offset int64
	Time   time.Time
	// Key is the key that the message was given.
	Key []byte
}

// Outcome tells how the send that returned r and err stands. Unlike broker.OutcomeOf
// it knows a send that didn't wait, whose message is broker.Queued and not yet stored.
func (r Receipt) Outcome(err error) broker.Outcome {
	if err == nil && r.Partition < 0 {
		return broker.Queued
	}
	return broker.OutcomeOf(err)
}

// A Result is how one send of a batch ended. broker.OutcomeOf(Err) tells
// whether it is safe to send again.
type Result struct {
	Receipt
	Err error
}

func (r Result) split() (Receipt, error) { return r.Receipt, r.Err }
