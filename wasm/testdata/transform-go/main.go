// The Go transform of the ABI suite. A message's key says what to do with it, and
// ../transform-rust does the same.
package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"

	"github.com/waybill-go/waybill/wasm/guest"
)

func init() {
	guest.RegisterTransform(transform,
		guest.XPath("no", "/Order/@No"),
		guest.JSONPath("id", "order.id"),
		guest.JSONKeepRoot(),
		guest.JSONArray("Order/Note"),
		guest.JSONObject("Order/Id"))
}

func main() {}

func transform(m *guest.Message, suffix string) ([]guest.Output, error) {
	o := guest.Copy(m)
	switch string(m.Key) {
	case "drop":
		return nil, nil
	case "change":
		o.Value = append(bytes.ToUpper(m.Value), suffix...)
	case "split":
		var outputs []guest.Output
		for part := range bytes.SplitSeq(m.Value, []byte(",")) {
			o.Key, o.Value, o.Headers = part, part, append(m.Headers, guest.Header{Key: "part", Value: part})
			outputs = append(outputs, o)
		}
		return outputs, nil
	case "route":
		return []guest.Output{o, {Topic: string(m.Value), Value: m.Value}}, nil
	case "tombstone":
		o = guest.Output{}
	case "empty":
		o = guest.Output{Key: []byte{}, Value: []byte{}, Headers: []guest.Header{{Value: []byte{}}, {Key: "nil"}}}
	case "nokey":
		o.NoKey = true
	case "json":
		o.Value, _ = m.JSON()
	case "no", "id":
		value, ok := m.Field(string(m.Key))
		if !ok {
			return nil, nil
		}
		o.Value = []byte(value)
	case "many":
		count, err := strconv.Atoi(string(m.Value))
		return slices.Repeat([]guest.Output{o}, count), err
	case "error":
		return []guest.Output{o}, errors.New(string(m.Value))
	case "panic":
		fmt.Fprintf(os.Stderr, "%300s\n", "about to panic")
		panic(string(m.Value))
	case "library":
		o.Value = bytes.Repeat(m.Value, -1)
	}
	return []guest.Output{o}, nil
}
