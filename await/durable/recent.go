package durable

import (
	"hash/crc32"
	"hash/maphash"
	"iter"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/waybill-go/waybill/sender/outbox"
)

// An entry stands for a message with a key.
type entry struct {
	lane, offset int64
	dating
	// outboxID is the same for the copies that a relay has sent, of which the inbox handles the first. It is 0 without an id.
	outboxID uint64
	previous int32  // how many entries back the last one of its lane is, or 0
	size     int32  // the memory that event keeps in use
	event    *event // nil once the memory is needed
}

var seed = maphash.MakeSeed()

func newEntry(e *event, size int) entry {
	en := entry{lane: e.lane, offset: e.Offset, dating: e.dating, size: int32(min(size, 1<<30)), event: e}
	if id, _ := e.Header(outbox.IDHeader); len(id) > 0 {
		en.outboxID = maphash.Bytes(seed, id) ^ uint64(crc32.ChecksumIEEE(e.Value))
	}
	return en
}

// An index finds the entries of a lane among those of a run of offsets.
type index struct {
	entries []entry
	dropped int           // entries[i] has the number dropped+i
	last    map[int64]int // by lane, the number of its last entry
}

func (x *index) push(e entry) {
	if x.last == nil {
		x.last = map[int64]int{}
	}
	number := x.dropped + len(x.entries)
	if previous, found := x.last[e.lane]; found {
		e.previous = int32(number - previous)
	}
	x.entries, x.last[e.lane] = append(x.entries, e), number
}

func (x *index) pop() entry {
	e := x.entries[0]
	if x.last[e.lane] == x.dropped {
		delete(x.last, e.lane)
	}
	x.entries[0] = entry{}
	x.entries, x.dropped = x.entries[1:], x.dropped+1
	return e
}

// newestFirst returns a lane's entries.
func (x *index) newestFirst(lane int64) iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		number, found := x.last[lane]
		for i := number - x.dropped; found && i >= 0 && yield(&x.entries[i]); i -= int(x.entries[i].previous) {
			found = x.entries[i].previous > 0
		}
	}
}

// sinceByLane has, for some lanes, the earliest time at which one of their waits began.
type sinceByLane map[int64]int64

// find returns the entries of the lanes that may be replies, without a relay's repeats, in no order.
func (x *index) find(wanted sinceByLane) (hits []entry) {
	for lane, since := range wanted {
		if _, found := x.last[lane]; !found {
			continue
		}
		seen := map[uint64]bool{}
		for _, e := range slices.Backward(slices.Collect(x.newestFirst(lane))) {
			if e.latest >= since && (e.outboxID == 0 || !seen[e.outboxID]) {
				hits = append(hits, *e)
			}
			seen[e.outboxID] = true
		}
	}
	return hits
}

// maxEntries is how many entries the partitions of a replica keep together.
const maxEntries = 1 << 16

// recentTotals is what the partitions of a replica keep together. Past a limit, one that has more than its share gives way.
type recentTotals struct{ partitions, entries, bytes atomic.Int64 }

func (t *recentTotals) exceeds(total *atomic.Int64, own, limit int64) bool {
	return total.Load() > limit && own > limit/max(t.partitions.Load(), 1)
}

// A recent is the index of a partition's last finished messages. It is safe for concurrent use.
type recent struct {
	totals   *recentTotals
	maxBytes int64 // of all partitions

	mu sync.Mutex
	index
	coverage
	firstKept int // the number of the first entry that may have its event
	bytes     int64
}

// A coverage says that an index has every message from an offset on, and that none before is later than a time.
type coverage struct{ start, floor int64 }

// reset empties the index, which then begins at an offset.
func (r *recent) reset(start, now int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.totals.entries.Add(-int64(len(r.entries)))
	r.totals.bytes.Add(-r.bytes)
	r.index, r.coverage, r.firstKept, r.bytes = index{}, coverage{start, now}, 0, 0
	if start == 0 && now != never {
		r.floor = -never
	}
}

// noteNext takes the latest time of a message that follows the index's start.
func (r *recent) noteNext(latest int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.entries) == 0 && r.dropped == 0 {
		r.floor = min(r.floor, latest)
	}
}

func (r *recent) add(entries []entry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var bytes int64
	for _, e := range entries {
		r.push(e)
		bytes += int64(e.size)
	}
	r.bytes += bytes
	r.totals.bytes.Add(bytes)
	r.totals.entries.Add(int64(len(entries)))
	for r.totals.exceeds(&r.totals.bytes, r.bytes, r.maxBytes) {
		r.dropEvent()
	}
	for r.totals.exceeds(&r.totals.entries, int64(len(r.entries)), maxEntries) {
		if r.firstKept == r.dropped {
			r.dropEvent()
		}
		e := r.pop()
		r.coverage = coverage{e.offset + 1, max(r.floor, e.latest)}
		r.totals.entries.Add(-1)
	}
}

func (r *recent) dropEvent() {
	e := &r.entries[r.firstKept-r.dropped]
	r.bytes -= int64(e.size)
	r.totals.bytes.Add(-int64(e.size))
	e.event, e.size = nil, 0
	r.firstKept++
}

// mayHave reports whether a message with e's key may lie before e, from a time on.
func (r *recent) mayHave(e *event, since int64) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.floor >= since {
		return true
	}
	for earlier := range r.newestFirst(e.lane) {
		if earlier.latest >= since {
			return true
		}
	}
	return false
}

// search is index.find, and also says what it has covered.
func (r *recent) search(wanted sinceByLane) ([]entry, coverage) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.find(wanted), r.coverage
}

// extend puts entries without events in front, if the index still begins where they end and has room.
func (r *recent) extend(entries []entry, from, to coverage) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.start != from.start || r.floor == never || r.totals.entries.Load()+int64(len(entries)) > maxEntries {
		return false
	}
	var joined index
	for _, e := range slices.Concat(entries, r.entries) {
		e.previous = 0
		joined.push(e)
	}
	r.index, r.coverage, r.firstKept = joined, to, r.firstKept-r.dropped+len(entries)
	r.totals.entries.Add(int64(len(entries)))
	return true
}
