package sender_test

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/test/backends"
	"github.com/waybill-go/waybill/test/expect"
)

// nthMessage writes message n to buffer. The large ones are enough to make a sender take a chunk of its arena.
func nthMessage(buffer []byte, n int) sender.Message {
	for i := range buffer {
		buffer[i] = byte(n)
	}
	parts := [][]byte{buffer[:70_000], nil, buffer[:2048], {}, buffer[:1], buffer, buffer[:100]}
	return sender.Message{Value: parts[n%len(parts)], Headers: []broker.Header{{Key: "h", Value: parts[1+n%4]}}}
}

func same(a, b []byte) bool { return bytes.Equal(a, b) && (a == nil) == (b == nil) }

func TestCopiesArriveIntactWhileTheirMemoryIsReused(t *testing.T) {
	t.Parallel()
	const count = 70
	s, read := open(t, backends.Broker(t), 1, sender.Config{MaxQueuedBytes: 1 << 20})
	buffer := make([]byte, 300_000)
	for n := range count {
		expect.OK(t, s.SendAsync(expect.Context(t), nthMessage(buffer, n), nil))
	}
	clear(buffer)
	expect.OK(t, s.Flush(expect.Context(t)))

	stored := read()
	expect.Equal(t, len(stored), count)
	for n, got := range stored {
		want := nthMessage(buffer, n)
		if header, _ := got.Header("h"); !same(got.Value, want.Value) || !same(header, want.Headers[0].Value) {
			t.Fatalf("message %d has changed", n)
		}
	}
}

// sizeLimited holds each message but the refused value, which it calls too large.
type sizeLimited struct {
	holding
	refused byte
}

func (p *sizeLimited) Produce(m *broker.Message, route broker.Route, done func(error)) {
	if m.Value[0] == p.refused {
		done(fmt.Errorf("value %c: %w", p.refused, broker.ErrTooLarge))
		return
	}
	p.holding.Produce(m, route, done)
}

func TestACopyOutlastsItsRefusedNeighbourAndItsSender(t *testing.T) {
	b := &sizeLimited{refused: 'x'}
	value := func(c byte) []byte { return bytes.Repeat([]byte{c}, 70_000) }
	for _, c := range []byte("abcdefgh") {
		s := expect.Must(sender.New(b, sender.Config{Topic: "t"}))(t)
		expect.OK(t, s.SendAsync(expect.Context(t), sender.Message{Value: value(c)}, nil))
		expect.Is(t, s.SendAsync(expect.Context(t), sender.Message{Value: value('x')}, nil), broker.ErrTooLarge)
		expect.Is(t, s.Close(expect.Within(t, 0)), broker.ErrOutcomeUnknown)
	}
	for i, c := range []byte("abcdefgh") {
		if !bytes.Equal(b.messages[i].Value, value(c)) {
			t.Fatalf("message %c was overwritten while the backend held it", c)
		}
	}
}
