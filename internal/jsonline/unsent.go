package jsonline

import (
	"time"

	"github.com/waybill-go/waybill/broker"
)

// Unsent is Message for one that no broker has stored yet. It has no offset, and its
// partition and timestamp are null unless its sender chose them.
func (e *Encoder) Unsent(m *broker.Message, partition *int32) {
	e.Text("topic", m.Topic)
	if partition == nil {
		e.Null("partition")
	} else {
		e.Number("partition", int64(*partition))
	}
	e.Time("timestamp", m.Time)
	e.Bytes("key", m.Key)
	e.json.FieldStart("headers")
	e.Headers(m.Headers)
	e.Bytes("value", m.Value)
}

// Time writes a field, with the zero time as null.
func (e *Encoder) Time(name string, at time.Time) {
	if at.IsZero() {
		e.Null(name)
		return
	}
	e.scratch = AppendTime(e.scratch[:0], at)
	e.Bytes(name, e.scratch)
}
