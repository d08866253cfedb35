package embedded_test

import (
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/kafka/embedded"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestADataFolderKeepsMessagesAndOffsets(t *testing.T) {
	ctx, p := expect.Context(t), broker.Partition{Topic: "orders", ID: 1}
	cfg := embedded.Config{DataDir: t.TempDir() + "/new", Topics: map[string]int{"orders": 2}}
	server := expect.Must(embedded.Start(cfg))(t)
	b := testbed.Open(t, server.URL())
	testbed.PutValues(t, b, "orders", 1, "a", "b")
	expect.OK(t, b.Commit(ctx, "g", broker.Offsets{p: 1}))

	_, err := embedded.Start(cfg)
	expect.Says(t, err, "another server is using")
	server.Close()
	server.Close()

	server = expect.Must(embedded.Start(cfg))(t)
	t.Cleanup(server.Close)
	b = testbed.Open(t, server.URL())
	expect.Equal(t, testbed.Values(testbed.ReadAll(t, b, "orders")), []string{"a", "b"})
	expect.Equal(t, expect.Must(b.Committed(ctx, "g", "orders"))(t), broker.Offsets{p: 1})
}

func TestItListensOnLoopbackAndReportsATakenPort(t *testing.T) {
	server := expect.Must(embedded.Start(embedded.Config{Listen: ":0"}))(t)
	defer server.Close()
	if !strings.HasPrefix(server.Addr(), "127.0.0.1:") {
		t.Fatal("listens on", server.Addr())
	}
	_, err := embedded.Start(embedded.Config{Listen: server.Addr()})
	expect.Says(t, err, server.Addr())
}

func TestCompactionIsNoGap(t *testing.T) {
	ctx, server, p := expect.Context(t), expect.Must(embedded.Start(embedded.Config{}))(t), broker.Partition{Topic: "stock"}
	t.Cleanup(server.Close)
	expect.Must(testbed.Admin(t, server.URL()).CreateTopic(ctx, 1, 1, map[string]*string{"cleanup.policy": new("compact")}, p.Topic))(t)
	b := testbed.Open(t, server.URL())
	for _, count := range []string{"3", "2", "1", "0"} {
		testbed.Put(t, b, broker.Message{Topic: p.Topic, Key: []byte("item"), Value: []byte(count)})
	}
	server.Compact()
	if first := expect.Must(b.Bounds(ctx, p.Topic))(t)[p].First; first <= 1 {
		t.Fatalf("the log still starts at %d", first)
	}

	r := testbed.Closing(t, expect.Must(b.Subscribe(ctx, broker.Subscription{Topics: []string{p.Topic}, Start: broker.Offsets{p: 1}}))(t))
	for next := int64(0); next < 4; {
		for _, chunk := range expect.Must(r.Fetch(ctx, time.Second))(t).Chunks {
			next = chunk.Next
		}
	}
}
