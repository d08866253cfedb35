package main

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/internal/discovery"
)

// startFlags choose where reading starts, without a consumer group.
type startFlags struct {
	From string  `xor:"start" placeholder:"OFFSET|TIME" help:"Start at an offset, at a time such as 2026-03-01T12:00:00Z, or at first. No group is joined or moved."`
	Last *uint32 `xor:"start" placeholder:"N" help:"Read the last N messages of each partition. No group is joined or moved."`
}

func (f startFlags) offset() (_ int64, given bool) {
	offset, err := strconv.ParseUint(f.From, 10, 63)
	return int64(offset), err == nil
}

// start returns nil if neither flag is given.
func (f startFlags) start() (consumer.Start, error) {
	switch offset, isOffset := f.offset(); {
	case f.Last != nil:
		return consumer.FromLast(int64(*f.Last)), nil
	case f.From == "":
		return nil, nil
	case f.From == "first":
		return consumer.FromFirst(), nil
	case isOffset:
		return consumer.FromOffset(offset), nil
	}
	if at, err := time.Parse(time.RFC3339, f.From); err == nil {
		return consumer.FromTime(at), nil
	}
	return nil, usage("--from %q is not an offset, first, or a time with its zone such as 2026-03-01T12:00:00Z", f.From)
}

// checkOffset refuses an offset that no partition has reached.
func (f startFlags) checkOffset(a *app, b broker.Broker, sub broker.Subscription) error {
	offset, given := f.offset()
	if !given {
		return nil
	}
	bounds, err := request(a.ctx, func(ctx context.Context) (map[broker.Partition]broker.Bounds, error) {
		return discovery.Bounds(ctx, b, sub)
	})
	if err != nil {
		return err
	}
	var end int64
	for _, ends := range bounds {
		end = max(end, ends.End+ends.Held)
	}
	if offset > end {
		return usage("--from %d is an offset past the end of the log, which is %d%s", offset, end, unixTimeHint(offset))
	}
	return nil
}

// unixTimeHint returns advice if n could be a recent Unix time in any of the usual units, and
// otherwise "".
func unixTimeHint(n int64) string {
	for _, at := range []time.Time{time.Unix(n, 0), time.UnixMilli(n), time.UnixMicro(n), time.Unix(0, n)} {
		if year := at.UTC().Year(); year >= 2000 && year < 2200 {
			return fmt.Sprintf("; for that time, write --from %s", at.UTC().Format(time.RFC3339Nano))
		}
	}
	return ""
}
