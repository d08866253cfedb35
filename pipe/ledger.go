package pipe

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"hash/fnv"
	"maps"
	"slices"

	"github.com/waybill-go/waybill/broker"
)

// A keyID stands for a key, also in stored notes. Keys that share one only wait for each other.
type keyID uint64

func idOf(m *broker.Message) keyID {
	hash := fnv.New64a()
	_, _ = hash.Write(m.Key) // it never fails
	return keyID(hash.Sum64())
}

// A ledger says which messages of a partition are finished: all before next, but for those of
// a waiting key from its offset on. Its map is never changed.
type ledger struct {
	next    broker.Position
	waiting map[keyID]int64
}

func (l ledger) isFinished(m *broker.Message) bool {
	if m.Offset >= l.next.Offset {
		return false
	}
	first, waits := l.waiting[idOf(m)]
	return !waits || m.Offset < first
}

// offset returns the first offset that isn't finished.
func (l ledger) offset() int64 {
	offset := l.next.Offset
	for _, first := range l.waiting {
		offset = min(offset, first)
	}
	return offset
}

// advance returns l after a run that has reached cursor. The run has finished all before it, but
// for the held keys from their offsets on. After a restart cursor is before l.next for a while.
func (l ledger) advance(cursor broker.Position, held map[keyID]int64) ledger {
	now := ledger{next: l.next, waiting: map[keyID]int64{}}
	if cursor.Offset >= l.next.Offset {
		now.next = cursor
	} else {
		for key, first := range l.waiting {
			now.waiting[key] = max(first, cursor.Offset)
		}
	}
	for key, first := range held {
		if first < cursor.Offset {
			now.waiting[key] = first
		}
	}
	return now
}

// cutAt returns l for a log that has other messages from end on.
func (l ledger) cutAt(end broker.Position) ledger {
	waiting := maps.Clone(l.waiting)
	maps.DeleteFunc(waiting, func(_ keyID, first int64) bool { return first >= end.Offset })
	return ledger{end, waiting}
}

const noteVersion = 1

var errBadNote = errors.New("the note with the group's offset is damaged, or is of a later Waybill")

// note returns l as docs/pipes.md specifies it, or "" if the offset says it all.
func (l ledger) note() string {
	if len(l.waiting) == 0 {
		return ""
	}
	b := binary.AppendUvarint([]byte{noteVersion}, uint64(l.next.Offset))
	b = binary.AppendUvarint(b, uint64(l.next.Log.Epoch))
	b = append(binary.AppendUvarint(b, uint64(len(l.next.Log.ID))), l.next.Log.ID...)
	for _, key := range slices.Sorted(maps.Keys(l.waiting)) {
		b = binary.AppendUvarint(binary.BigEndian.AppendUint64(b, uint64(key)), uint64(l.next.Offset-l.waiting[key]))
	}
	return base64.RawURLEncoding.EncodeToString(b)
}

func parseNote(note string) (l ledger, err error) {
	b, err := base64.RawURLEncoding.DecodeString(note)
	ok := err == nil
	take := func(n int64) (taken []byte) {
		if ok = ok && n <= int64(len(b)); ok {
			taken, b = b[:n], b[n:]
		}
		return taken
	}
	number := func() int64 {
		n, size := binary.Uvarint(b)
		ok = ok && size > 0 && int64(n) >= 0
		take(int64(size))
		return int64(n)
	}
	if number() != noteVersion {
		return ledger{}, errBadNote
	}
	l.next.Offset, l.next.Log.Epoch = number(), number()
	l.next.Log.ID, l.waiting = string(take(number())), map[keyID]int64{}
	for ok && len(b) > 0 {
		key, back := take(8), number()
		if ok = ok && back <= l.next.Offset; ok {
			l.waiting[keyID(binary.BigEndian.Uint64(key))] = l.next.Offset - back
		}
	}
	if !ok || len(l.waiting) == 0 {
		return ledger{}, errBadNote
	}
	return l, nil
}
