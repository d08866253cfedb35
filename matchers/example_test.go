package matchers_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/matchers"
)

func ExampleAll() {
	thisOrder, err := matchers.XPathValue("/Confirmation/@OrderNo", nil, matchers.Arg("orderNo"))
	if err != nil {
		log.Fatal(err)
	}
	confirmed := matchers.All(matchers.Header("type", "confirmation"), thisOrder)

	headers := []broker.Header{{Key: "type", Value: []byte("confirmation")}}
	hits, err := confirmed.Match(context.Background(), matchers.Request{
		Args: json.RawMessage(`{"orderNo": "A2"}`),
		Messages: []broker.Message{
			{Headers: headers, Value: []byte(`<Confirmation OrderNo="A1"/>`)},
			{Headers: headers, Value: []byte(`<Confirmation OrderNo="A2"/>`)},
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("message", hits[0].Index)
	// Output: message 1
}

func ExampleFunc() {
	receipt := matchers.Func(func(m *broker.Message, orderNo string) (matchers.Verdict, error) {
		number, ok := bytes.CutPrefix(m.Value, []byte(orderNo+" paid, receipt "))
		return matchers.Verdict{Match: ok, Payload: number}, nil
	})

	hits, err := receipt.Match(context.Background(), matchers.Request{
		Args:     json.RawMessage(`"A1"`),
		Messages: []broker.Message{{Value: []byte("A1 paid, receipt 77")}},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s\n", hits[0].Payload)
	// Output: 77
}

// largerThan matches messages whose value has more than that many bytes.
type largerThan int

func (n largerThan) Match(_ context.Context, req matchers.Request) ([]matchers.Hit, error) {
	var hits []matchers.Hit
	for i, m := range req.Messages {
		if len(m.Value) > int(n) {
			hits = append(hits, matchers.Hit{Index: i})
			if req.First {
				break
			}
		}
	}
	return hits, nil
}

// Describe lets a consumer group tell largerThan(10) from largerThan(20).
func (n largerThan) Describe() (text string, complete bool) {
	return fmt.Sprintf("largerThan(%d)", int(n)), true
}

// A type of your own can be a Matcher, and combines with the built-in ones.
func ExampleMatcher() {
	matcher := matchers.All(matchers.Key("A1"), largerThan(10))
	fmt.Println(matchers.Describe(matcher))

	hits, err := matcher.Match(context.Background(), matchers.Request{Messages: []broker.Message{
		{Key: []byte("A1"), Value: []byte("short")},
		{Key: []byte("A1"), Value: []byte("a much longer value")},
	}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("message", hits[0].Index)
	// Output:
	// All(Key "A1", largerThan(10)) true
	// message 1
}
