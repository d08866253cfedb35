package consumer

import (
	"slices"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/footprint"
	"github.com/waybill-go/waybill/internal/wait"
)

// A piece is a part of a stream: messages, a gap, or the failure of the stream's own reader.
type piece struct {
	messages []broker.Message // nil once they are read
	count    int              // how many there were
	bytes    int
	last     int64 // the offset of its last message
	next     int64 // the offset after it
	gap      *broker.Gap
	err      error
	lease    *broker.Lease // under which it was read
	charge   *charge       // nil if it has no messages
	copied   bool
}

// pieceOverhead is the memory of a piece and its charge.
const pieceOverhead = 160

func (p *piece) release() {
	if p.charge != nil {
		p.charge.release()
	}
}

func (s *Stream) add(seg segment, shared *reply) {
	s.push(&s.queue, s.newPiece(seg.partition.lease, seg.messages, seg.next, shared))
}

// addGap takes a gap that the group's reader has met. Only Read can tell whether it is one.
func (s *Stream) addGap(gap broker.Gap) {
	s.push(&s.queue, &piece{gap: &gap, next: gap.To, lease: gap.Lease})
}

func (s *Stream) newPiece(lease *broker.Lease, messages []broker.Message, next int64, shared *reply) *piece {
	p := &piece{messages: messages, count: len(messages), next: next, lease: lease}
	if len(messages) > 0 {
		p.last, p.bytes = messages[len(messages)-1].Offset, sizeOf(messages)+pieceOverhead
		p.charge = s.flow.account.charge(p.bytes, shared)
	}
	return p
}

// push appends p to the queue or to the earlier pieces.
func (s *Stream) push(pieces *[]*piece, p *piece) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch n := len(*pieces); {
	case s.stopped() != nil:
		p.release()
	case p.count == 0 && p.gap == nil && p.err == nil && n > 0 && (*pieces)[n-1].gap == nil:
		(*pieces)[n-1].next = p.next // so that markers take no memory while nobody reads
	default:
		*pieces = append(*pieces, p)
	}
	s.dropPassed()
	wait.Signal(s.arrived)
}

func (s *Stream) compact() {
	s.mu.Lock()
	defer s.mu.Unlock()
	// What has been read can't be copied, but it mustn't use up the others' room either.
	for _, p := range slices.Concat(s.unfinished, s.queue) {
		if p.charge == nil || p.copied {
			continue
		}
		p.messages, p.copied = slices.Clone(p.messages), true
		for i, m := range p.messages {
			p.messages[i] = footprint.Detach(m)
		}
		p.charge.shrink(p.bytes)
	}
}

func (s *Stream) drop() {
	s.stop(broker.ErrRevoked)
	s.mu.Lock()
	defer s.mu.Unlock()
	release(&s.queue, &s.earlier, &s.unfinished)
}

// release empties lists of pieces.
func release(lists ...*[]*piece) {
	for _, pieces := range lists {
		for _, p := range *pieces {
			p.release()
		}
		*pieces = nil
	}
}
