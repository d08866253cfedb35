// Command reshape is the Wasm transform. It turns an XML order into the JSON that a shipping
// service wants, with the order's number as the key. The host parses the XML.
//
//	GOOS=wasip1 GOARCH=wasm go build -buildmode=c-shared -o reshape.wasm ./examples/transform/reshape
package main

import (
	"encoding/json"
	"errors"

	"github.com/waybill-go/waybill/wasm/guest"
)

func init() {
	guest.RegisterTransform(reshape, guest.JSONKeepRoot(), guest.Omit(guest.Value))
}

// An order is what reshape reads of the host's JSON, in which every number is a string.
type order struct {
	OrderNo, Priority string
	OrderLines        struct {
		OrderLine []struct {
			ItemID   string
			Quantity float64 `json:",string"`
		}
	}
}

type shipment struct {
	Order string             `json:"order"`
	Rush  bool               `json:"rush"`
	Items map[string]float64 `json:"items"`
}

func reshape(m *guest.Message, _ any) ([]guest.Output, error) {
	text, ok := m.JSON()
	if !ok {
		return nil, errors.New("not well-formed XML")
	}
	var document struct{ Order order }
	if err := json.Unmarshal(text, &document); err != nil {
		return nil, err
	}
	o := document.Order
	if o.OrderNo == "" {
		return nil, errors.New("not an order with an OrderNo")
	}
	s := shipment{Order: o.OrderNo, Rush: o.Priority == "rush", Items: map[string]float64{}}
	for _, line := range o.OrderLines.OrderLine {
		s.Items[line.ItemID] += line.Quantity
	}
	value, err := json.Marshal(s)
	return []guest.Output{{Key: []byte(o.OrderNo), Value: value, Headers: m.Headers}}, err
}

func main() {}
