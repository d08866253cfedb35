// Package footprint counts the room that messages take in memory and on the wire, and limits the first.
package footprint

import (
	"bytes"
	"slices"

	"github.com/waybill-go/waybill/broker"
)

// What a message and each of its headers take beyond their bytes, on a 64-bit machine.
const (
	Overhead       = 136
	HeaderOverhead = 40
)

// Of returns the memory that m takes.
func Of(m *broker.Message) int { return m.Size() + Overhead + len(m.Headers)*HeaderOverhead }

// The most bytes that Kafka's format adds to a message that is alone in its batch, and to each header.
const (
	messageFraming = 128
	headerFraming  = 10
)

// Framed returns the most that m counts against a broker's size limit.
func Framed(m *broker.Message) int { return m.Size() + messageFraming + len(m.Headers)*headerFraming }

// Detach returns a deep copy of m. A received message points into its fetch's reply, and keeps all of that in
// memory.
func Detach(m broker.Message) broker.Message {
	m.Key, m.Value, m.Headers = bytes.Clone(m.Key), bytes.Clone(m.Value), slices.Clone(m.Headers)
	for i := range m.Headers {
		m.Headers[i].Value = bytes.Clone(m.Headers[i].Value)
	}
	return m
}
