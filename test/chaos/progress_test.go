package main

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/waybill-go/waybill/test/chaos/check"
	"github.com/waybill-go/waybill/test/chaos/history"
	"github.com/waybill-go/waybill/test/expect"
)

func TestAReaderThatStallsIsBehind(t *testing.T) {
	first, second, other := history.Entry{ID: 1}, history.Entry{ID: 2, Offset: 1}, history.Entry{ID: 3, Partition: 1}
	orders := check.Log{0: {first, second}, 1: {other}}
	var file bytes.Buffer
	p := newProgress(&file)
	after := func(e history.Event) error {
		expect.OK(t, json.NewEncoder(&file).Encode(e))
		return p.behind(orders, true)
	}
	read := func(entries ...history.Entry) history.Event {
		return history.Event{Kind: history.Read, Messages: entries}
	}

	expect.Says(t, after(read(first, other)), "the follower stands at offset 1")
	expect.OK(t, after(read(second)))
	expect.Says(t, after(history.Event{Kind: history.Await, Wait: other.ID, Text: "cursor"}), "the hub still waits")
	expect.OK(t, after(history.Event{Kind: history.Matched, Wait: other.ID}))

	// What was read of a tail that is gone doesn't count, even if it is recorded late.
	replacement := history.Entry{ID: 4, Offset: 1}
	orders[0][1] = replacement
	expect.Says(t, after(history.Event{Kind: history.Truncated, Offsets: map[int32]int64{0: 1}, Messages: []history.Entry{second}}), "stands at offset 1")
	expect.Says(t, after(read(second)), "stands at offset 1")
	expect.OK(t, after(read(replacement)))
}
