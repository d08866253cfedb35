package guest_test

import (
	"encoding/json"
	"fmt"

	"github.com/waybill-go/waybill/wasm/guest"
)

func confirms(m *guest.Message, orderNo string) (guest.Verdict, error) {
	got, ok := m.Field("orderNo")
	return guest.Verdict{Match: ok && got == orderNo}, nil
}

// This belongs in an init function of package main.
func ExampleRegister() {
	guest.Register(confirms, guest.XPath("orderNo", "/Confirmation/@OrderNo"), guest.Omit(guest.Value))
}

// A unit test calls the matcher as a plain function.
func ExampleMessage_SetField() {
	var m guest.Message
	m.SetField("orderNo", "A1")

	verdict, err := confirms(&m, "A1")
	fmt.Println(verdict.Match, err)
	// Output: true <nil>
}

func split(m *guest.Message, _ struct{}) (outputs []guest.Output, err error) {
	var order struct{ Line []json.RawMessage }
	text, _ := m.JSON()
	if err := json.Unmarshal(text, &order); err != nil {
		return nil, err
	}
	orderNo, _ := m.Field("orderNo")
	for _, line := range order.Line {
		outputs = append(outputs, guest.Output{Key: []byte(orderNo), Value: line})
	}
	return outputs, nil
}

// This belongs in an init function of package main.
func ExampleRegisterTransform() {
	guest.RegisterTransform(split, guest.XPath("orderNo", "/Order/@OrderNo"), guest.JSONArray("Order/Line"), guest.Omit(guest.Value))
}

// A unit test calls the transform as a plain function.
func ExampleMessage_SetJSON() {
	var m guest.Message
	m.SetField("orderNo", "A1")
	m.SetJSON(`{"Line":[{"Qty":"1"},{"Qty":"2"}]}`)

	outputs, _ := split(&m, struct{}{})
	for _, o := range outputs {
		fmt.Printf("%s %s\n", o.Key, o.Value)
	}
	// Output:
	// A1 {"Qty":"1"}
	// A1 {"Qty":"2"}
}
