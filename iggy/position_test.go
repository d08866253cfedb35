package iggy_test

import (
	"bytes"
	"context"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/iggy"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/iggyserver"
	"github.com/waybill-go/waybill/test/testbed"
)

type notes = map[broker.Partition]string

func openIggy(t *testing.T, url string) *iggy.Broker { return testbed.Open(t, url).(*iggy.Broker) }

func locate(t *testing.T, b *iggy.Broker, p broker.Partition, position broker.Position) broker.Position {
	t.Helper()
	return expect.Must(b.Locate(expect.Context(t), broker.Positions{p: position}))(t)[p]
}

func TestATopicKeepsItsIDThroughARestartAndOnBothTransports(t *testing.T) {
	onEachServer(t, func(t *testing.T, env string) {
		server, url := iggyserver.Own(t, env, iggyserver.Options{})
		before := testbed.Open(t, url)
		p := broker.Partition{Topic: testbed.Topic(t, before, 1)}
		idOn := func(b broker.Broker) string { return expect.Must(b.Bounds(expect.Context(t), p.Topic))(t)[p].Log.ID }
		id := idOn(before)
		crash(t, server)
		for _, b := range []broker.Broker{before, testbed.Open(t, url), testbed.Open(t, server.HTTPURL())} {
			expect.Equal(t, idOn(b), id)
		}
		adminOf(t, server.HTTPURL()).remake(before, p.Topic, 1)
		if again := idOn(before); again == id || again == "" {
			t.Fatalf("the topic had the ID %q, and made anew has %q", id, again)
		}
	})
}

func TestAPositionFromBeforeAPurgeCountsForNothing(t *testing.T) {
	onEachServer(t, func(t *testing.T, env string) {
		b, ctx := openIggy(t, expect.Env(t, env)), expect.Context(t)
		p := broker.Partition{Topic: testbed.Topic(t, b, 1)}
		testbed.PutValues(t, b, p.Topic, 0, "a", "b", "c")
		saved := locate(t, b, p, broker.Position{Offset: 2})
		expect.Equal(t, locate(t, b, p, saved), saved)
		expect.Equal(t, saved.Offset, 2)
		expect.Equal(t, locate(t, b, p, broker.Position{Offset: 4}).Offset, 0)

		adminFor(t, env).purge(p.Topic)
		expect.Equal(t, locate(t, b, p, saved).Offset, 0)
		testbed.PutValues(t, b, p.Topic, 0, "d", "e", "f")
		expect.Equal(t, locate(t, b, p, saved).Offset, 0)
		expect.Is(t, b.CommitCheckpoint(ctx, "packers", broker.Checkpoint{Positions: broker.Positions{p: saved}}), broker.ErrRevoked)
		expect.Equal(t, len(expect.Must(b.Committed(ctx, "packers", p.Topic))(t)), 0)
		sub := withoutGroup(p.Topic)
		sub.Start, sub.Logs = broker.Offsets{p: saved.Offset}, map[broker.Partition]broker.Log{p: saved.Log}
		subscribe(t, b, sub).expect("d", "e", "f")
	})
}

func TestAPositionInALostTailMovesToTheFirstNewMessage(t *testing.T) {
	t.Parallel()
	server, url := iggyserver.Own(t, iggyserver.Env, iggyserver.Options{})
	b, careless := openIggy(t, url), openIggy(t, editURL(t, url, nil, "durability", "memory"))
	p := broker.Partition{Topic: testbed.Topic(t, b, 1)}
	testbed.PutValues(t, b, p.Topic, 0, "kept", "too")
	testbed.PutValues(t, careless, p.Topic, 0, "lost", "too")
	saved := locate(t, b, p, broker.Position{Offset: 4})
	crash(t, server)
	for range 4 {
		expect.Equal(t, locate(t, b, p, saved).Offset, 2)
		expect.Equal(t, locate(t, b, p, broker.Position{Offset: 1, Log: saved.Log}).Offset, 1)
		testbed.PutValues(t, b, p.Topic, 0, "new")
	}
}

func TestNotesCoverATopicOrOnePartitionAndSurviveAPurge(t *testing.T) {
	onEachServer(t, func(t *testing.T, env string) {
		b, admin, ctx := openIggy(t, expect.Env(t, env)), adminFor(t, env), expect.Context(t)
		topic, group := testbed.Topic(t, b, 2), strings.Repeat("g", 200)
		p, q := broker.Partition{Topic: topic}, broker.Partition{Topic: topic, ID: 1}
		store := func(given, want notes, marks int) {
			t.Helper()
			expect.OK(t, b.CommitCheckpoint(ctx, group, broker.Checkpoint{Notes: given}))
			expect.Equal(t, expect.Must(b.Checkpoint(ctx, group, topic))(t).Notes, want)
			expect.Equal(t, len(admin.marks(topic, "waybill-note")), marks)
		}
		odd := `A/../%2F?#"\.`
		odd += strings.Repeat("~", broker.MaxNoteBytes-len(odd))
		store(notes{p: odd, q: odd}, notes{p: odd, q: odd}, 1)
		store(notes{q: "own"}, notes{p: odd, q: "own"}, 2)
		store(notes{p: ""}, notes{q: "own"}, 3)
		store(notes{p: "all", q: "all"}, notes{p: "all", q: "all"}, 1)

		testbed.PutValues(t, b, topic, 0, "a")
		expect.OK(t, b.Commit(ctx, group, broker.Offsets{p: 1}))
		admin.purge(topic)
		expect.Equal(t, expect.Must(b.Checkpoint(ctx, group, topic))(t), broker.Checkpoint{Positions: broker.Positions{}, Notes: notes{p: "all", q: "all"}})
		expect.Equal(t, len(expect.Must(b.Checkpoint(ctx, "other", topic))(t).Notes), 0)
		store(notes{p: "", q: ""}, notes{}, 0)
		expect.Says(t, b.CommitCheckpoint(ctx, group, broker.Checkpoint{Notes: notes{p: "a b"}}), "without spaces")
	})
}

func TestAFirstCommitOnManyPartitionsTakesTwoMarks(t *testing.T) {
	onEachServer(t, func(t *testing.T, env string) {
		b, admin, ctx := openIggy(t, expect.Env(t, env)), adminFor(t, env), expect.Context(t)
		topic := testbed.Topic(t, b, 6)
		testbed.PutValues(t, b, topic, 2, "a")
		member := subscribe(t, b, inGroup(topic))
		member.expect("a")
		next, want := map[*broker.Lease]int64{}, broker.Offsets{}
		for _, lease := range member.leases {
			lease.SetNote("began")
			next[lease] = 0
			if lease.Partition.ID == 2 {
				next[lease] = 1
			}
			want[lease.Partition] = next[lease]
		}
		for range 2 {
			expect.OK(t, member.Commit(ctx, next))
			expect.Equal(t, expect.Must(b.Committed(ctx, "packers", topic))(t), want)
			marks := append(admin.marks(topic, "waybill-note"), admin.marks(topic, "waybill-start")...)
			if len(marks) != 2 || !strings.HasSuffix(marks[0], ".all.1.began") || !strings.HasSuffix(marks[1], ".0-1_3-5") {
				t.Fatal("the marks are", marks)
			}
		}
		expect.OK(t, member.Close(ctx))
		member = subscribe(t, b, inGroup(topic))
		member.until("the leases", func() bool { return len(member.leases) == len(want) })
		for _, lease := range member.leases {
			expect.Equal(t, lease.Note(), "began")
		}
	})
}

func TestStoredMarksAreRead(t *testing.T) {
	onEachServer(t, func(t *testing.T, env string) {
		b, admin := openIggy(t, editURL(t, expect.Env(t, env), nil, "groups", "single")), adminFor(t, env)
		topic := testbed.Topic(t, b, 4)
		const owner = "390843f2ba0d866afd6b7e469cf808c4"
		for _, mark := range []string{
			"waybill-start-v1.single.0.packers", "waybill-start-v1.balanced.1.packers", "waybill-start-v2." + owner + ".2-2_7-9",
			"waybill-note-v1." + owner + ".0.9.old", "waybill-note-v1." + owner + ".all.10.a b.c", "waybill-note-v1." + owner + ".3.11.",
		} {
			admin.do("POST", admin.topic(topic)+"/consumer-groups", object{"name": mark}, nil)
		}
		p := func(id int32) broker.Partition { return broker.Partition{Topic: topic, ID: id} }
		checkpoint := expect.Must(b.Checkpoint(expect.Context(t), "packers", topic))(t)
		expect.Equal(t, checkpoint.Positions.Offsets(), broker.Offsets{p(0): 0, p(2): 0})
		expect.Equal(t, checkpoint.Notes, notes{p(0): "a/b.c", p(1): "a/b.c", p(2): "a/b.c"})
	})
}

// interruptedConn runs a function once, just before it writes a request that has its marker.
type interruptedConn struct {
	net.Conn
	marker string
	before *atomic.Pointer[func()]
}

func (c interruptedConn) Write(request []byte) (int, error) {
	if bytes.Contains(request, []byte(c.marker)) {
		if f := c.before.Swap(nil); f != nil {
			(*f)()
		}
	}
	return c.Conn.Write(request)
}

// interrupted returns a broker on such connections, and the place for their function.
func interrupted(t *testing.T, url, marker string) (broker.Broker, *atomic.Pointer[func()]) {
	cfg, before := iggyserver.ConfigOf(t, url), new(atomic.Pointer[func()])
	cfg.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		return interruptedConn{conn, marker, before}, err
	}
	return testbed.Closing(t, expect.Must(iggy.Open(expect.Context(t), cfg))(t)), before
}

func TestACommitThatAPurgeOvertakesCountsForNothing(t *testing.T) {
	t.Parallel()
	url := expect.Env(t, iggyserver.HTTPEnv)
	for _, refill := range [][]string{{"d"}, {"d", "e", "f", "g"}} {
		direct, admin := openIggy(t, url), adminOf(t, url)
		b, before := interrupted(t, url, "PUT /")
		topic := testbed.Topic(t, direct, 1)
		testbed.PutValues(t, direct, topic, 0, "a", "b", "c")
		reader := subscribe(t, b, inGroup(topic))
		reader.expect("a", "b", "c")
		before.Store(new(func() {
			admin.purge(topic)
			testbed.PutValues(t, direct, topic, 0, refill...)
			time.Sleep(50 * time.Millisecond) // longer than verifyMaxAge, however fast the purge was
		}))
		expect.Is(t, reader.commit(3), broker.ErrRevoked)
		expect.Equal(t, expect.Must(direct.Committed(expect.Context(t), "packers", topic))(t)[broker.Partition{Topic: topic}], 0)
		reader.expect(refill...)
	}
}
