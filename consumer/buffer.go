package consumer

import (
	"slices"

	"github.com/waybill-go/waybill/broker"
)

// A segment is consecutive messages of one partition, usually from one fetch.
type segment struct {
	partition *partitionState
	messages  []broker.Message
	payloads  [][]byte // one for each message, if a trigger's matcher picked them
	next      int64    // the offset after the segment, which may end in offsets without a message
}

// skip removes the first n messages. They need no work, so a commit may pass them.
func (seg *segment) skip(n int) {
	seg.cut(n)
	seg.partition.deliver(nil, seg.firstUndelivered())
}

// take removes the first n messages, and records them as delivered and unfinished.
func (seg *segment) take(n int) segment {
	taken := seg.cut(n)
	taken.next = seg.firstUndelivered()
	seg.partition.deliver(taken.messages, taken.next)
	return taken
}

// cut removes the first n messages and returns them, without recording anything.
func (seg *segment) cut(n int) segment {
	front := segment{partition: seg.partition, messages: seg.messages[:n:n]}
	seg.messages = seg.messages[n:]
	if seg.payloads != nil {
		front.payloads, seg.payloads = seg.payloads[:n:n], seg.payloads[n:]
	}
	return front
}

// firstUndelivered returns the first offset that has yet to be taken or skipped.
func (seg *segment) firstUndelivered() int64 {
	if len(seg.messages) > 0 {
		return seg.messages[0].Offset
	}
	return seg.next
}

// offsetRange returns the offsets of the segment's messages. It must have some.
func (seg *segment) offsetRange() offsetRange {
	return offsetRange{seg.partition, span{seg.messages[0].Offset, seg.messages[len(seg.messages)-1].Offset + 1}}
}

// A buffer holds the messages that are fetched and not yet delivered, in the order of
// their fetches. Only the call that holds Consumer.reading uses it.
type buffer []segment

// add appends seg. An empty segment is merged into its partition's last one, or skipped
// at once, so that the buffer doesn't grow while a matcher finds nothing.
func (b *buffer) add(seg segment) {
	if len(seg.messages) > 0 {
		*b = append(*b, seg)
		return
	}
	for i := len(*b) - 1; i >= 0; i-- {
		if last := &(*b)[i]; last.partition == seg.partition {
			last.next = seg.next
			return
		}
	}
	seg.skip(0)
}

// front returns the first segment with messages, or nil. On the way it drops segments
// that are used up or whose lease is revoked.
func (b *buffer) front() *segment {
	for len(*b) > 0 {
		seg := &(*b)[0]
		if !seg.partition.revoked() {
			if len(seg.messages) > 0 {
				return seg
			}
			seg.skip(0)
		}
		*seg, *b = segment{}, (*b)[1:]
	}
	return nil
}

// rotate moves the segments of the partition just served to the back, so that small
// batches take from each partition in turn.
func (b *buffer) rotate(served *partitionState) {
	if len(*b) < 2 || (*b)[0].partition != served {
		return
	}
	behind := make([]segment, 0, 4)
	*b = slices.DeleteFunc(*b, func(seg segment) bool {
		if seg.partition == served {
			behind = append(behind, seg)
		}
		return seg.partition == served
	})
	*b = append(*b, behind...)
}

// batchSize returns how many buffered messages fit in one batch, and whether that batch
// has reached one of the limits.
func (b *buffer) batchSize(limits Limits) (count int, full bool) {
	bytes := 0
	for i := range *b {
		seg := &(*b)[i]
		if seg.partition.revoked() {
			continue
		}
		n := min(len(seg.messages), limits.MaxMessages-count)
		if limits.MaxBytes > 0 {
			over := slices.IndexFunc(seg.messages[:n], func(m broker.Message) bool {
				bytes += m.Size()
				return bytes > limits.MaxBytes
			})
			if over >= 0 {
				return max(count+over, 1), true
			}
		}
		count += n
		if count == limits.MaxMessages {
			return count, true
		}
	}
	return count, limits.MaxBytes > 0 && bytes == limits.MaxBytes
}
