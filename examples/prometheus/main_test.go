package main

import (
	"context"
	"io"
	"net"
	"net/http"
	"regexp"
	"slices"
	"testing"

	"github.com/waybill-go/waybill/test/backends"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

func TestAScrapeHasTheConventionsMetricsAndOurOwn(t *testing.T) {
	url := backends.URL(t)
	b := testbed.Open(t, url)
	orders, shipments := testbed.Topic(t, b, 1), testbed.Topic(t, b, 1)
	testbed.PutValues(t, b, orders, 0, "a", "b", "c")
	t.Setenv("WAYBILL_BROKER", url)
	*topic, *to = orders, shipments
	listener := expect.Must(net.Listen("tcp", "127.0.0.1:0"))(t)
	ctx, stop := context.WithCancel(expect.Context(t))
	defer stop()
	result := expect.Go(func() error { return run(ctx, listener) })

	system := `messaging_system="` + b.Caps().System + `"`
	missing := []string{
		`messaging_client_sent_messages_total{.*messaging_destination_name="` + shipments + `".*` + system + `.*} 3`,
		`messaging_client_consumed_messages_total{messaging_consumer_group_name="forward-` + shipments + `".*} 3`,
		`messaging_client_operation_duration_seconds_count{.*messaging_operation_name="send".*} 3`,
		`messaging_process_duration_seconds_bucket{.*le="7.5"} \d`,
		`waybill_sender_messages_total{.*waybill_outcome="stored"} 3`,
		`waybill_consumer_lag{.*} 0`,
	}
	defer func() { t.Logf("missing: %q", missing) }()
	expect.Eventually(t, "a scrape with every series", func() bool {
		response, err := http.Get("http://" + listener.Addr().String() + "/metrics")
		expect.OK(t, err)
		defer response.Body.Close()
		text := expect.Must(io.ReadAll(response.Body))(t)
		missing = slices.DeleteFunc(missing, func(series string) bool { return regexp.MustCompile("(?m)^" + series + "$").Match(text) })
		return len(missing) == 0
	})
	stop()
	expect.OK(t, expect.Receive(t, result))
}
