// Command wasm times matchers in the sandbox, with every limit on, against
// Extism, against plain wazero without fuel, and against native code.
package main

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"slices"
	"testing"

	"github.com/antchfx/xmlquery"
	"github.com/antchfx/xpath"

	"github.com/waybill-go/waybill/bench/internal/guests"
	"github.com/waybill-go/waybill/bench/internal/guests/logic"
	"github.com/waybill-go/waybill/bench/internal/orders"
	"github.com/waybill-go/waybill/bench/internal/ratio"
	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/test/wasmtest"
)

// fetchSize is the messages in a request. As in a wait, only the last one matches.
const fetchSize = 500

func main() {
	log.SetFlags(0)
	// A wait's context can end, and checking such a context costs more.
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()

	languages := []guests.Language{guests.Go, guests.Rust}
	if err := wasmtest.FindRust(); err != nil {
		fmt.Println("SKIPPED the Rust guests:", err)
		languages = languages[:1]
	}
	for _, lang := range languages {
		inGuest(ctx, "header", lang, guests.Header, 200)
		inGuest(ctx, "JSON field, 200 B", lang, guests.JSON, 200)
		inGuest(ctx, "JSON field, 2 KB", lang, guests.JSON, 2048)
	}
	namedField(ctx)
	allocations(ctx)
}

func inGuest(ctx context.Context, what string, lang guests.Language, test guests.Test, size int) {
	work := fmt.Sprintf("Wasm %s, %s guest", what, lang)
	if !ratio.Wanted(work) {
		return
	}
	messages := jsonFetch(size)
	metered := must(guests.Waybill(ctx, lang, test))
	defer metered.Close(ctx)
	bare := must(guests.Bare(ctx, lang, test))
	defer bare.Close(ctx)
	plugin := must(guests.Extism(ctx, lang, test))
	defer plugin.Close(ctx)
	peer := matchers.Func(func(m *broker.Message, _ any) (matchers.Verdict, error) {
		match, err := plugin.Match(ctx, m)
		return matchers.Verdict{Match: match}, err
	})

	ours := side(ctx, "Waybill", metered, messages)
	ratio.Compare(work, ratio.Target{Speed: 15}, ours, side(ctx, "Extism with a time-out", peer, messages))
	ratio.Compare(work, ratio.Target{Time: 1.5}, ours, side(ctx, "plain wazero, no fuel", bare, messages))
}

func namedField(ctx context.Context) {
	const work = "Wasm XML named field, 2 KB, go guest"
	if !ratio.Wanted(work) {
		return
	}
	messages := fetch(func(orderNo, status string) []byte {
		return bytes.Replace(orders.Sterling(2048, orderNo), []byte(`Status="Created"`), []byte(`Status="`+status+`"`), 1)
	})
	module := must(guests.Waybill(ctx, guests.Go, guests.XML))
	defer module.Close(ctx)
	path := xpath.MustCompile("/Order/@Status")
	native := matchers.Func(func(m *broker.Message, _ any) (matchers.Verdict, error) {
		doc, err := xmlquery.Parse(bytes.NewReader(m.Value))
		if err != nil {
			return matchers.Verdict{}, err
		}
		return matchers.Verdict{Match: xmlquery.QuerySelector(doc, path).InnerText() == logic.Confirmed}, nil
	})
	ratio.Compare(work, ratio.Target{Speed: 8}, side(ctx, "Waybill", module, messages), side(ctx, "native matcher on xmlquery", native, messages))
}

func allocations(ctx context.Context) {
	const work = "Wasm host allocations, no match"
	if !ratio.Wanted(work) {
		return
	}
	module := must(guests.Waybill(ctx, guests.Go, guests.JSON))
	defer module.Close(ctx)
	req := matchers.Request{Messages: jsonFetch(2048)[:fetchSize-1], First: true}
	perRequest := testing.AllocsPerRun(20, func() {
		if hits := must(module.Match(ctx, req)); len(hits) > 0 {
			log.Fatalf("%s: got %v", work, hits)
		}
	})
	ratio.AtMost(work, perRequest/float64(len(req.Messages)), 0, "per message")
}

func side(ctx context.Context, name string, m matchers.Matcher, messages []broker.Message) ratio.Side {
	last := func(hit matchers.Hit) bool { return hit.Index == len(messages)-1 && hit.Err == nil }
	return ratio.Loop(name, len(messages), func() error {
		hits, err := m.Match(ctx, matchers.Request{Messages: messages, First: true})
		if err == nil && !slices.ContainsFunc(hits, last) {
			err = fmt.Errorf("got hits %v, want a match of the last message", hits)
		}
		return err
	})
}

func jsonFetch(size int) []broker.Message {
	return fetch(func(orderNo, status string) []byte { return guests.JSONOrder(size, orderNo, status) })
}

func fetch(value func(orderNo, status string) []byte) []broker.Message {
	messages := make([]broker.Message, fetchSize)
	for i := range messages {
		orderNo, status := fmt.Sprintf("Y%09d", i), "SCHEDULED"
		if i == fetchSize-1 {
			status = logic.Confirmed
		}
		messages[i] = broker.Message{
			Topic: "orders", Offset: int64(i), Key: []byte(orderNo), Value: value(orderNo, status),
			Headers: []broker.Header{
				{Key: "status", Value: []byte(status)},
				{Key: "source", Value: []byte("web")},
				{Key: "trace-id", Value: fmt.Appendf(nil, "%032x", i)},
			},
		}
	}
	return messages
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
