package consumer

import "github.com/waybill-go/waybill/broker"

// FromLast starts n offsets before the end. That is fewer than n messages where
// transactions or compaction have left holes.
func FromLast(n int64) Start {
	return fromBounds(func(b broker.Bounds) int64 { return b.End - n })
}
