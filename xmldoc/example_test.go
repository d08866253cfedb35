package xmldoc_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strings"

	"github.com/waybill-go/waybill/xmldoc"
)

func ExamplePath_Key() {
	path, err := xmldoc.Compile("/Order/@OrderNo", nil)
	if err != nil {
		log.Fatal(err)
	}
	for _, doc := range []string{`<Order OrderNo="0042"/>`, `<Order/>`, `<Order OrderNo="0042"><Line>`} {
		key, err := path.Key([]byte(doc))
		fmt.Printf("%q %v\n", key, err)
	}
	// Output:
	// "0042" <nil>
	// "" <nil>
	// "" malformed XML at line 1, column 29: the document ends inside <Line>
}

func ExampleCompile_namespaces() {
	path, err := xmldoc.Compile("/o:Order/o:ID", map[string]string{"o": "urn:orders"})
	if err != nil {
		log.Fatal(err)
	}
	key, err := path.Key([]byte(`<Order xmlns="urn:orders"><ID>A-7</ID></Order>`))
	fmt.Println(string(key), err)
	// Output: A-7 <nil>
}

func ExampleParse() {
	customer, _ := xmldoc.Compile("/Order/Customer", nil)
	bulk, _ := xmldoc.Compile("sum(//Line/@Qty) > 10", nil)

	doc, err := xmldoc.Parse([]byte(`<Order><Customer>Okafor</Customer><Line Qty="4"/><Line Qty="8"/></Order>`))
	if err != nil {
		log.Fatal(err)
	}
	defer doc.Release()

	ctx := context.Background()
	fmt.Println(customer.Value(ctx, doc))
	fmt.Println(bulk.Test(ctx, doc))
	// Output:
	// Okafor true <nil>
	// true <nil>
}

// Limits keep an expression that you don't trust from using too much memory or time.
func ExamplePath_AppendValue() {
	path, err := xmldoc.Compile("concat(/, /, /, /)", nil)
	if err != nil {
		log.Fatal(err)
	}
	doc, err := xmldoc.Parse([]byte("<Note>" + strings.Repeat("x", 1000) + "</Note>"))
	if err != nil {
		log.Fatal(err)
	}
	defer doc.Release()

	_, _, err = path.AppendValue(nil, doc, xmldoc.Limits{MaxBytes: 2000})
	fmt.Println(errors.Is(err, xmldoc.ErrMemory))
	// Output: true
}

func ExampleConverter() {
	converter, err := xmldoc.NewConverter(xmldoc.JSONOptions{Arrays: []string{"Order/Note"}})
	if err != nil {
		log.Fatal(err)
	}
	out, err := converter.Convert([]byte(`<Order OrderNo="0042">
		<OrderLines><OrderLine Qty="2.50"/></OrderLines>
		<Note>Ring twice</Note>
	</Order>`))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(string(out))
	// Output: {"OrderNo":"0042","OrderLines":{"OrderLine":[{"Qty":"2.50"}]},"Note":["Ring twice"]}
}
