package main

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"log"
	"time"

	"github.com/waybill-go/waybill/bench/internal/rig"
	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/schema"
)

var (
	//go:embed order.avsc
	avroSchema string
	//go:embed orderpb/order.proto
	protoSchema string
)

// Each round goes through the same batch of orders, of which one matches.
const batch, wanted = 64, 40

func orderNo(i int) string { return fmt.Sprint("Y", 100048213+i) }

// An order has its number in its first field, and again in its last.
type order struct {
	OrderNo  string    `avro:"order_no" json:"order_no"`
	ID       int64     `avro:"id" json:"id"`
	Placed   time.Time `avro:"placed" json:"placed"`
	Status   string    `avro:"status" json:"status"`
	ShipTo   address   `avro:"ship_to" json:"ship_to"`
	Lines    []line    `avro:"lines" json:"lines"`
	OrderRef string    `avro:"order_ref" json:"order_ref"`
}

type address struct {
	Name    string `avro:"name" json:"name"`
	Street  string `avro:"street" json:"street"`
	City    string `avro:"city" json:"city"`
	Country string `avro:"country" json:"country"`
}

type line struct {
	LineNo      int32   `avro:"line_no" json:"line_no"`
	SKU         string  `avro:"sku" json:"sku"`
	Description string  `avro:"description" json:"description"`
	Quantity    int32   `avro:"quantity" json:"quantity"`
	UnitCents   int64   `avro:"unit_cents" json:"unit_cents"`
	Weight      float64 `avro:"weight" json:"weight"`
	ShipNode    string  `avro:"ship_node" json:"ship_node"`
	Note        *string `avro:"note" json:"note"`
}

var products = []string{"Oak shelf, 80 cm, oiled", "Nuts & bolts, M6, box of 200", "Crème brûlée torch", "Desk lamp with clamp", "Cable tie, black, 300 mm"}

func newOrder(i, lines int) order {
	o := order{
		OrderNo: orderNo(i), ID: 1<<53 + int64(i), Placed: time.Date(2026, 3, 14, 9, 26, i, 589e6, time.UTC), Status: "RELEASED",
		ShipTo: address{"Renée Okafor", "12 Harbour Road", "Cork", "IE"}, OrderRef: orderNo(i),
	}
	for n := range lines {
		k := n + i
		l := line{
			LineNo: int32(n + 1), SKU: fmt.Sprintf("SKU-%06d", k*7919%1_000_000), Description: products[k%len(products)],
			Quantity: int32(1 + k%7), UnitCents: int64(495 + k*1300%9000), Weight: float64(1+k%40) / 8, ShipNode: fmt.Sprintf("DC-%02d", k%12),
		}
		if k%4 == 0 {
			l.Note = new("Gift wrap")
		}
		o.Lines = append(o.Lines, l)
	}
	return o
}

// A topic has a batch of orders in one format.
type topic struct {
	name        string
	registryURL string
	registry    *schema.Registry
	encoder     *schema.Encoder

	orders   []order
	texts    [][]byte         // the orders as JSON
	messages []broker.Message // and as they are stored
	frame    int              // the bytes before the data
}

// newTopic makes orders with as many lines as it takes for them to be stored in about 2 KB.
func newTopic(name, registryURL string, source schema.Source, frame, lines int) *topic {
	ctx := context.Background()
	t := &topic{name: name, registryURL: registryURL, registry: rig.Must(schema.Open(schema.Config{URL: registryURL})), frame: frame}
	rig.Must(t.registry.Register(ctx, name+"-value", source))
	t.encoder = t.registry.Encoder(schema.Subject{})
	for i := range batch {
		o := newOrder(i, lines)
		text := rig.Must(json.Marshal(o))
		stored := rig.Must(t.encoder.Encode(ctx, name, text))
		if len(stored) < 1950 || len(stored) > 2150 {
			log.Fatalf("an order in %s has %d bytes", name, len(stored))
		}
		t.orders, t.texts, t.messages = append(t.orders, o), append(t.texts, text), append(t.messages, broker.Message{Topic: name, Value: stored})
	}
	return t
}

// data returns an order without its frame, as a bare library takes it.
func (t *topic) data(i int) []byte { return t.messages[i].Value[t.frame:] }
