// Package footprint counts and limits the memory that received messages take.
package footprint

import (
	"bytes"
	"slices"

	"github.com/waybill-go/waybill/broker"
)

// What a message and each of its headers take beyond their bytes, on a 64-bit machine.
const (
	Overhead       = 128
	HeaderOverhead = 40
)

// Of returns the memory that m takes.
func Of(m *broker.Message) int { return m.Size() + Overhead + len(m.Headers)*HeaderOverhead }

// Detach returns a deep copy of m. A received message points into its fetch's reply, and keeps all of that in
// memory.
func Detach(m broker.Message) broker.Message {
	m.Key, m.Value, m.Headers = bytes.Clone(m.Key), bytes.Clone(m.Value), slices.Clone(m.Headers)
	for i := range m.Headers {
		m.Headers[i].Value = bytes.Clone(m.Headers[i].Value)
	}
	return m
}
