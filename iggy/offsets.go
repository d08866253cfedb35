package iggy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/waybill-go/waybill/iggy/internal/transport"
)

// Iggy stores the last offset consumed, so it has no way to say "next is 0". A
// start mark says that, for a list of partitions. A stored offset wins over it.
const (
	startMark = "waybill-start-v2"
	// oldStartMark is only read. It has the kind of group, one partition and the group.
	oldStartMark = "waybill-start-v1.%s.%d.%s"
	// rangesPerMark is how many fit in a name.
	rangesPerMark = 12
)

// get returns the offset to read next.
func (l *ledger) get(ctx context.Context, id int32) (next int64, stored bool, err error) {
	if last, err := l.conn.Offset(ctx, l.who, l.partition(id)); err != nil || last >= 0 {
		return last + 1, err == nil, err
	}
	err = l.list(ctx)
	return 0, l.started(id), err
}

// set stores the offset to read next.
func (l *ledger) set(ctx context.Context, id int32, next int64) error {
	switch {
	case next < 0:
		return fmt.Errorf("offset %d is negative", next)
	case next > 0:
		err := l.conn.StoreOffset(ctx, l.who, l.partition(id), next-1)
		if errors.Is(err, transport.ErrBadOffset) {
			return fmt.Errorf("offset %d: %w", next, err)
		}
		return err
	}
	if err := l.markStarts(ctx, []int32{id}); err != nil {
		return err
	}
	return l.conn.DeleteOffset(ctx, l.who, l.partition(id))
}

// started reports whether a listed start mark has the partition.
func (l *ledger) started(id int32) bool {
	for _, mark := range l.marks(startMark) {
		for span := range strings.SplitSeq(mark, "_") {
			low, high, _ := strings.Cut(span, "-")
			first, lowErr := strconv.Atoi(low)
			last, highErr := strconv.Atoi(high)
			if lowErr == nil && highErr == nil && first <= int(id) && int(id) <= last {
				return true
			}
		}
	}
	return slices.Contains(l.groups, fmt.Sprintf(oldStartMark, l.kind(), id, l.who.Name))
}

// markStarts makes 0 the offset of those partitions that have no other, mostly in one request.
func (l *ledger) markStarts(ctx context.Context, ids []int32) error {
	if len(ids) == 0 {
		return nil
	}
	if err := l.list(ctx); err != nil {
		return err
	}
	ids = slices.DeleteFunc(slices.Sorted(slices.Values(ids)), l.started)
	var ranges []string
	for len(ids) > 0 {
		n := 1
		for n < len(ids) && ids[n] == ids[n-1]+1 {
			n++
		}
		ranges, ids = append(ranges, fmt.Sprintf("%d-%d", ids[0], ids[n-1])), ids[n:]
	}
	for some := range slices.Chunk(ranges, rangesPerMark) {
		if err := l.add(ctx, startMark, strings.Join(some, "_")); err != nil {
			return err
		}
	}
	return nil
}
