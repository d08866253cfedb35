package transforms_test

import (
	"bytes"
	"context"
	"fmt"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/transforms"
)

// Each line of an order becomes a message with the order's key.
func ExampleFunc() {
	split := transforms.Func(func(_ context.Context, m *broker.Message) (outputs []transforms.Output, _ error) {
		for line := range bytes.SplitSeq(m.Value, []byte(",")) {
			outputs = append(outputs, transforms.Output{Value: line})
		}
		return outputs, nil
	})

	results, _ := split.Transform(context.Background(), transforms.Request{Messages: []broker.Message{{Value: []byte("2 bolts,1 nut")}}})
	for _, output := range results[0].Outputs {
		fmt.Printf("%s\n", output.Value)
	}
	// Output:
	// 2 bolts
	// 1 nut
}
