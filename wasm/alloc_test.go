//go:build !race

// The race detector makes pools drop what they hold.

package wasm_test

import (
	"testing"

	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/wasm"
)

func TestANamedFieldAllocatesOnlyItsText(t *testing.T) {
	m := load(t, goSuite(t), wasm.Config{})
	// The guest matches when it finds the field, which costs the list of hits and the payload.
	const forTheHit = 2
	for step, want := range map[string]float64{
		`status:<Order xmlns="urn:orders"/>`:             0,
		`status:<Order xmlns="urn:orders" Status="OK"/>`: forTheHit + 1,
		`id:{"order":{}}`:                                0,
		`id:{"order":{"id":"A1"}}`:                       forTheHit + 2,
	} {
		req := matchers.Request{Messages: messagesFrom(step)}
		if got := testing.AllocsPerRun(100, func() { match(t, m, req) }); got > want {
			t.Errorf("%s: %v allocations, want at most %v", step, got, want)
		}
	}
}

func TestAnOutputNeedsNoAllocationOfItsOwn(t *testing.T) {
	m, req := reshaper(t, 200)
	if got := testing.AllocsPerRun(10, func() { transformEach(t, m, req) }); got > 50 {
		t.Errorf("%v allocations for 1,000 messages", got)
	}
}
