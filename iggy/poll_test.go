package iggy_test

import (
	"context"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/iggy"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/iggyserver"
	"github.com/waybill-go/waybill/test/testbed"
)

type countedConn struct {
	net.Conn
	received *atomic.Int64
}

func (c countedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.received.Add(int64(n))
	return n, err
}

func TestLargeMessagesAfterSmallOnesComeInBoundedFetches(t *testing.T) {
	onEachServer(t, func(t *testing.T, env string) {
		const runs, small, large, size, budget = 3, 1000, 30, 500_000, 16 << 20
		var received atomic.Int64
		cfg := iggyserver.ConfigOf(t, expect.Env(t, env))
		cfg.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, address)
			return countedConn{conn, &received}, err
		}
		b := testbed.Closing(t, expect.Must(iggy.Open(expect.Context(t), cfg))(t))
		sub := withoutGroup(testbed.Topic(t, b, 1))
		for range runs {
			testbed.PutValues(t, b, sub.Topics[0], 0, testbed.Numbers(0, small)...)
			for range large {
				testbed.PutValues(t, b, sub.Topics[0], 0, string(make([]byte, size)))
			}
		}
		sub.MaxBufferedBytes = budget
		reader, ctx := subscribe(t, b, sub), expect.Context(t)
		for next := int64(0); next < runs*(small+large); {
			bytes := 0
			for _, chunk := range expect.Must(reader.Fetch(ctx, time.Second))(t).Chunks {
				for _, m := range chunk.Messages {
					expect.Equal(t, m.Offset, next)
					next, bytes = next+1, bytes+m.Size()
				}
			}
			if bytes > budget/8 {
				t.Fatalf("a fetch has %d bytes", bytes)
			}
		}
		if got, stored := received.Load(), int64(runs*large*size); got > 3*stored {
			t.Fatalf("%d bytes were received to read %d", got, stored)
		}
	})
}

func TestMessagesLargerThanTheBufferComeFromEveryPartition(t *testing.T) {
	onEachServer(t, func(t *testing.T, env string) {
		b := testbed.Open(t, expect.Env(t, env))
		sub, big := withoutGroup(testbed.Topic(t, b, 3)), string(make([]byte, 200_000))
		for id := range int32(3) {
			testbed.PutValues(t, b, sub.Topics[0], id, "a", "b", big, big, "c")
		}
		sub.MaxBufferedBytes = 400_000
		reader, ctx, next := subscribe(t, b, sub), expect.Context(t), map[int32]int64{}
		for next[0]+next[1]+next[2] < 15 {
			count, bytes := 0, 0
			for _, chunk := range expect.Must(reader.Fetch(ctx, time.Second))(t).Chunks {
				for _, m := range chunk.Messages {
					expect.Equal(t, m.Offset, next[m.Partition])
					next[m.Partition], count, bytes = m.Offset+1, count+1, bytes+m.Size()
				}
			}
			if count > 1 && bytes > sub.MaxBufferedBytes/8 {
				t.Fatalf("a fetch has %d messages of %d bytes", count, bytes)
			}
		}
	})
}

func TestNewReadersBeginWithDifferentPartitions(t *testing.T) {
	onEachServer(t, func(t *testing.T, env string) {
		b := testbed.Open(t, expect.Env(t, env))
		topic := testbed.Topic(t, b, 3)
		for id := range int32(3) {
			testbed.PutValues(t, b, topic, id, string('a'+id))
		}
		firsts := map[string]bool{}
		expect.Eventually(t, "each partition comes first", func() bool {
			reader := subscribe(t, b, broker.Subscription{Topics: []string{topic}, Group: "packers"})
			reader.until("a message", func() bool { return len(reader.values) > 0 })
			expect.OK(t, reader.Close(expect.Context(t)))
			firsts[reader.values[0]] = true
			return len(firsts) == 3
		})
	})
}
