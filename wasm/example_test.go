package wasm_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/wasm"
)

// The module here matches an order whose status is the wait's argument, and gives its key as the payload.
func ExampleLoadFile() {
	ctx := context.Background()
	module, err := wasm.LoadFile(ctx, "testdata/status.wasm", wasm.Config{Timeout: 10 * time.Second})
	if err != nil {
		log.Fatal(err)
	}

	hits, err := module.Match(ctx, matchers.Request{
		Args: json.RawMessage(`"PAID"`),
		Messages: []broker.Message{
			{Key: []byte("A1"), Value: []byte(`<Order Status="OPEN"/>`)},
			{Key: []byte("A2"), Value: []byte(`<Order Status="PAID"/>`)},
		},
	})
	if err := errors.Join(err, module.Close(ctx)); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("message %d, order %s\n", hits[0].Index, hits[0].Payload)
	// Output: message 1, order A2
}

func ExampleLimitError() {
	_, err := wasm.Load(context.Background(), make([]byte, 2000), wasm.Config{MaxModuleBytes: 1000})
	if limit, ok := errors.AsType[*wasm.LimitError](err); ok {
		fmt.Println("raise", limit.Setting)
	}
	// Output: raise MaxModuleBytes
}
