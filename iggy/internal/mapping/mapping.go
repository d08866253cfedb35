// Package mapping turns the contract's messages into Iggy's, and back.
//
// An Iggy message has a payload that isn't empty, no key, and headers whose
// names and values are 1 to 255 bytes long. HTTP sorts them by name and keeps
// one of each. A message that fits stays an ordinary one, which any client
// reads, and the rest go in an envelope. docs/iggy.md specifies both forms.
package mapping

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/waybill-go/waybill/broker"
)

// The headers that the mapping writes. Another format would take other names.
const (
	keyHeader      = "waybill-key"
	orderHeader    = "waybill-order"
	envelopeHeader = "waybill-envelope"
)

// malformedHeader holds, in a received message, a header block that can't be read.
const malformedHeader = "waybill-malformed-headers"

const (
	maxField = 255
	maxBlock = 100_000
	// fieldOverhead is the kind and the length before each name and value.
	fieldOverhead = 5

	kindRaw, kindString = 1, 2
)

// Size is the most bytes that Encode produces for m.
func Size(m *broker.Message) int {
	const ownHeaders = 4*fieldOverhead + len(keyHeader) + len(orderHeader)
	return m.Size() + len(m.Headers)*(2*fieldOverhead+1) + ownHeaders
}

// Encode returns m's payload, and appends its header block to block.
func Encode(block []byte, m *broker.Message) (payload, extended []byte) {
	order, ok := headerOrder(m)
	if !ok {
		return encodeEnvelope(m), AppendHeader(block, envelopeHeader, []byte(envelopeVersion))
	}
	for _, h := range m.Headers {
		block = AppendHeader(block, h.Key, h.Value)
	}
	if m.Key != nil {
		block = AppendHeader(block, keyHeader, m.Key)
	}
	if order != nil {
		block = AppendHeader(block, orderHeader, order)
	}
	return m.Value, block
}

// headerOrder reports whether m fits in an ordinary message. If its headers aren't sorted by name,
// order[i] is the index of the header that comes at i when they are sorted.
func headerOrder(m *broker.Message) (order []byte, ok bool) {
	fits := func(length int) bool { return length >= 1 && length <= maxField }
	if len(m.Value) == 0 || m.Key != nil && !fits(len(m.Key)) || len(m.Headers) > maxField || Size(m)-len(m.Value) > maxBlock {
		return nil, false
	}
	sorted := true
	for i, h := range m.Headers {
		if !fits(len(h.Key)) || !fits(len(h.Value)) || !utf8.ValidString(h.Key) ||
			h.Key == keyHeader || h.Key == orderHeader || h.Key == envelopeHeader {
			return nil, false
		}
		sorted = sorted && (i == 0 || m.Headers[i-1].Key < h.Key)
	}
	if sorted {
		return nil, true
	}
	order = indexes(len(m.Headers))
	byName := func(a, b byte) int { return strings.Compare(m.Headers[a].Key, m.Headers[b].Key) }
	slices.SortFunc(order, byName)
	order = slices.CompactFunc(order, func(a, b byte) bool { return byName(a, b) == 0 })
	return order, len(order) == len(m.Headers)
}

// indexes returns 0 to n-1.
func indexes(n int) []byte {
	all := make([]byte, n)
	for i := range all {
		all[i] = byte(i)
	}
	return all
}

// AppendHeader appends one header in Iggy's binary form.
func AppendHeader(block []byte, name string, value []byte) []byte {
	block = append(binary.LittleEndian.AppendUint32(append(block, kindString), uint32(len(name))), name...)
	kind := byte(kindRaw)
	if utf8.Valid(value) {
		kind = kindString
	}
	return append(binary.LittleEndian.AppendUint32(append(block, kind), uint32(len(value))), value...)
}

// A Decoder decodes the messages of one reply, which share its allocations. The zero Decoder is ready
// to use.
type Decoder struct {
	headers []broker.Header // the headers of the message being decoded
	arena   []broker.Header // unused memory for the headers of later messages
}

// Decode sets m's Key, Value and Headers to parts of payload and block. An envelope or order header
// that isn't valid is passed on as it is, so no message loses data or blocks its partition.
func (d *Decoder) Decode(m *broker.Message, payload, block []byte) {
	m.Value = slices.Clip(payload)
	if payload == nil {
		m.Value = []byte{}
	}
	last := d.headers
	d.headers = d.headers[:0]
	for rest := block; len(rest) > 0; {
		var name, value []byte
		name, rest = cutField(rest)
		if name != nil {
			value, rest = cutField(rest)
		}
		if value == nil {
			m.Key, m.Headers = nil, []broker.Header{{Key: malformedHeader, Value: slices.Clip(block)}}
			return
		}
		switch i := len(d.headers); {
		case m.Key == nil && string(name) == keyHeader:
			m.Key = value
		case i < len(last) && last[i].Key == string(name): // neighbours mostly have the same names
			d.headers = append(d.headers, broker.Header{Key: last[i].Key, Value: value})
		default:
			d.headers = append(d.headers, broker.Header{Key: string(name), Value: value})
		}
	}
	if len(d.headers) == 0 {
		return
	}
	if h := d.headers[0]; len(d.headers) == 1 && m.Key == nil && h.Key == envelopeHeader && string(h.Value) == envelopeVersion && decodeEnvelope(m) {
		return
	}
	m.Headers = d.copyHeaders(d.headers)
	restoreOrder(m)
}

// cutField returns the name or value at the front of block, or nil if it is cut short.
func cutField(block []byte) (field, rest []byte) {
	if len(block) < fieldOverhead {
		return nil, nil
	}
	length, rest := binary.LittleEndian.Uint32(block[1:]), block[fieldOverhead:]
	if uint64(length) > uint64(len(rest)) {
		return nil, nil
	}
	return rest[:length:length], rest[length:]
}

func (d *Decoder) copyHeaders(headers []broker.Header) []broker.Header {
	n := len(headers)
	if len(d.arena) < n {
		d.arena = make([]broker.Header, max(n, 64))
	}
	kept := d.arena[:n:n]
	d.arena = d.arena[n:]
	copy(kept, headers)
	return kept
}

// restoreOrder puts m's headers in their original order and removes the order header, if m has a valid
// one.
func restoreOrder(m *broker.Message) {
	at := slices.IndexFunc(m.Headers, func(h broker.Header) bool { return h.Key == orderHeader })
	if at < 0 {
		return
	}
	order := m.Headers[at].Value
	check := slices.Clone(order)
	slices.Sort(check)
	if len(order) != len(m.Headers)-1 || !bytes.Equal(check, indexes(len(order))) {
		return
	}
	sorted := slices.Concat(m.Headers[:at], m.Headers[at+1:])
	slices.SortStableFunc(sorted, func(a, b broker.Header) int { return strings.Compare(a.Key, b.Key) })
	m.Headers = slices.Clip(m.Headers[:len(order)])
	for i, index := range order {
		m.Headers[index] = sorted[i]
	}
}
