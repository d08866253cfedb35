package durable

import (
	"bytes"
	"context"
	"encoding/binary"
	"slices"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/sqlstore"
)

// An event is a message from the log, with its wait key and its place in time.
type event struct {
	broker.Message
	key  []byte
	lane int64
	dating
	origin origin
	// checked is the round that all partitions had checked when the timer released it.
	checked int64
	// only is set on what a look-back has found, to the token of the wait that it was found for. The
	// message has been handled before, so it can't be late for another.
	only int64
}

// An origin is the way by which an event comes to the handler. Its numbers are stored.
type origin byte

const (
	fromLog    origin = iota
	unreadable        // from the log, and its key couldn't be read
	released          // from the table of answers
	discarded         // from there, and an operator has discarded its parked copy
)

// unreadableKey begins the key under which a message is parked when its own can't be read.
const unreadableKey = "(unreadable) "

// A dating is when a message was written, in milliseconds.
type dating struct {
	// time is the best guess, and decides between a reply and a deadline or another topic's reply.
	time int64
	// latest is the latest that is plausible, and decides whether the message came after a wait began.
	latest int64
	// vague says that the timestamp was of no use, so that it may have been at any time between the two.
	vague bool
}

// maxSkew is how far behind a sender's clock is taken to be, when nothing shows that it is further.
// It is well above markInterval, so that a running replica notices a greater skew.
const maxSkew = int64(time.Minute / time.Millisecond)

// chainSkew is maxSkew between two messages of a chain. It is low, since a key often has a stale message from the last minute.
const chainSkew = 1000

// date dates a message by its timestamp, given that it was written between two times.
func date(m *broker.Message, after, before int64) dating {
	stamp := m.Time.UnixMilli()
	if stamp < after || stamp > before+maxSkew && after > 0 { // it can't be right, and so says nothing
		return dating{min(after, before), before, stamp < after-chainSkew || stamp > before}
	}
	return dating{min(stamp, before), min(stamp, before-maxSkew) + maxSkew, false}
}

func (e *event) source() int64 { return sourceOf(broker.Partition{Topic: e.Topic, ID: e.Partition}) }

// The inbox gets an event as a sealed message. That has the wait's key as its own, and the rest in a last
// header: a version, the origin, flags, the numbers, and the message's key.
const (
	sealHeader  = "waybill-wait"
	sealVersion = 1
	sealSize    = 3 + 6*8

	flagKey, flagVague = 1, 2
)

func (e *event) seal() broker.Message {
	data := append(make([]byte, 0, sealSize+len(e.Key)), sealVersion, byte(e.origin), 0)
	if e.Key != nil {
		data[2] |= flagKey
	}
	if e.vague {
		data[2] |= flagVague
	}
	for _, n := range [...]int64{int64(e.Partition), e.Offset, e.time, e.latest, e.checked, e.only} {
		data = binary.BigEndian.AppendUint64(data, uint64(n))
	}
	m := e.Message
	m.Key, m.Headers = e.key, append(slices.Clip(m.Headers), broker.Header{Key: sealHeader, Value: append(data, e.Key...)})
	return m
}

// unseal undoes seal, but for the lane. It also takes a parked message whose header an operator has dropped.
func unseal(m broker.Message) event {
	e := event{Message: m, key: m.Key}
	i := len(m.Headers) - 1
	for i >= 0 && m.Headers[i].Key != sealHeader {
		i--
	}
	if i < 0 || len(m.Headers[i].Value) < sealSize || m.Headers[i].Value[0] != sealVersion {
		now := time.Now().UnixMilli()
		e.dating = dating{min(m.Time.UnixMilli(), now), now, true}
		if bytes.HasPrefix(m.Key, []byte(unreadableKey)) {
			e.origin = unreadable
		}
		return e
	}
	data := m.Headers[i].Value
	number := func(index int) int64 { return int64(binary.BigEndian.Uint64(data[3+8*index:])) }
	e.Partition, e.Offset, e.time, e.latest, e.checked, e.only = int32(number(0)), number(1), number(2), number(3), number(4), number(5)
	e.origin, e.Key, e.Headers = origin(data[1]), nil, slices.Concat(m.Headers[:i], m.Headers[i+1:])
	e.vague = data[2]&flagVague != 0
	if data[2]&flagKey != 0 {
		e.Key = data[sealSize:]
	}
	return e
}

// Resolve gives a sealed message from a table the schemas of the one inside. The inbox calls it on a reader or the timer.
func (r *runner) Resolve(ctx context.Context, sealed *broker.Message) error {
	if r.cfg.Registry == nil || sealed.Topic == deadlineTopic {
		return nil
	}
	m := unseal(*sealed).Message
	err := r.cfg.Registry.Resolve(ctx, &m)
	sealed.Schemas = m.Schemas
	return err
}

// appendAnswer appends the values for rows.storeAnswers and rows.offerAnswers.
func (e *event) appendAnswer(values []any) []any {
	sealed := e.seal()
	return append(values, idOf(&e.Message), e.lane, e.time, e.source(), e.Offset, false, e.Topic, sqlstore.EncodeMessage(&sealed, broker.Route{}))
}
