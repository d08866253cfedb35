package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/test/backends"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

func TestAnOrderThatIsSentAgainIsTheSameEvent(t *testing.T) {
	ctx, url := expect.Context(t), backends.URL(t)
	b := testbed.Open(t, url)
	t.Setenv("WAYBILL_BROKER", url)
	*topic = testbed.Topic(t, b, 1)
	send := func(order string) error {
		file := filepath.Join(t.TempDir(), "order.xml")
		expect.OK(t, os.WriteFile(file, []byte(order), 0o600))
		return run(ctx, []string{file})
	}
	orders := []string{`<Order OrderNo="Y1"/>`, `<Order OrderNo="Y2"/>`, `<Order OrderNo="Y1"/>`}
	for _, order := range orders {
		expect.OK(t, send(order))
	}
	expect.Is(t, send(`<Order/>`), sender.ErrNoKey)

	stored := testbed.ReadAll(t, b, *topic)
	expect.Equal(t, testbed.Values(stored), orders)
	for i, orderNo := range []string{"Y1", "Y2", "Y1"} {
		headers := map[string]string{}
		for _, h := range stored[i].Headers {
			headers[h.Key] = string(h.Value)
		}
		expect.Equal(t, headers, map[string]string{
			"ce_specversion": "1.0", "ce_source": "/shop/orders", "ce_type": "com.example.order.created",
			"content-type": "application/xml", "ce_id": orderNo + "/created", "ce_subject": orderNo,
		})
	}
}
