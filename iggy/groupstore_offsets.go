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

// Iggy stores the last offset consumed, so it can't store "the next offset is 0". A start mark says
// that for a list of partitions. A stored offset wins over a start mark.
const (
	startMark = "waybill-start-v2"
	// oldStartMark is an earlier format, which is read but not written. It has the kind of group, one
	// partition and the group's name.
	oldStartMark = "waybill-start-v1.%s.%d.%s"
	// rangesPerMark is how many ranges of partitions fit in one name.
	rangesPerMark = 12
)

// nextOffset returns the offset that the group reads next, and whether one is stored.
func (g *groupStore) nextOffset(ctx context.Context, id int32) (next int64, stored bool, err error) {
	if last, err := g.conn.Offset(ctx, g.consumer, g.partition(id)); err != nil || last >= 0 {
		return last + 1, err == nil, err
	}
	err = g.loadMarks(ctx)
	return 0, g.hasStartMark(id), err
}

// storeOffset stores the offset that the group reads next.
func (g *groupStore) storeOffset(ctx context.Context, id int32, next int64) error {
	switch {
	case next < 0:
		return fmt.Errorf("offset %d is negative", next)
	case next > 0:
		err := g.conn.StoreOffset(ctx, g.consumer, g.partition(id), next-1)
		if errors.Is(err, transport.ErrBadOffset) {
			return fmt.Errorf("offset %d: %w", next, err)
		}
		return err
	}
	if err := g.addStartMarks(ctx, []int32{id}); err != nil {
		return err
	}
	return g.conn.DeleteOffset(ctx, g.consumer, g.partition(id))
}

// hasStartMark reports whether a loaded start mark covers the partition.
func (g *groupStore) hasStartMark(id int32) bool {
	for _, mark := range g.marks(startMark) {
		for span := range strings.SplitSeq(mark, "_") {
			low, high, _ := strings.Cut(span, "-")
			first, lowErr := strconv.Atoi(low)
			last, highErr := strconv.Atoi(high)
			if lowErr == nil && highErr == nil && first <= int(id) && int(id) <= last {
				return true
			}
		}
	}
	return slices.Contains(g.groupNames, fmt.Sprintf(oldStartMark, g.kind(), id, g.consumer.Name))
}

// addStartMarks covers the partitions with start marks. One mark is usually enough.
func (g *groupStore) addStartMarks(ctx context.Context, ids []int32) error {
	if len(ids) == 0 {
		return nil
	}
	if err := g.loadMarks(ctx); err != nil {
		return err
	}
	ids = slices.DeleteFunc(slices.Sorted(slices.Values(ids)), g.hasStartMark)
	var ranges []string
	for len(ids) > 0 {
		n := 1
		for n < len(ids) && ids[n] == ids[n-1]+1 {
			n++
		}
		ranges, ids = append(ranges, fmt.Sprintf("%d-%d", ids[0], ids[n-1])), ids[n:]
	}
	for part := range slices.Chunk(ranges, rangesPerMark) {
		if err := g.addMark(ctx, startMark, strings.Join(part, "_")); err != nil {
			return err
		}
	}
	return nil
}
