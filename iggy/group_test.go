package iggy_test

import (
	"slices"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/iggyserver"
	"github.com/waybill-go/waybill/test/testbed"
)

func TestAddedPartitionsAreUsed(t *testing.T) {
	onEachServer(t, func(t *testing.T, env string) {
		b, admin := testbed.Open(t, expect.Env(t, env)), adminFor(t, env)
		topic := testbed.Topic(t, b, 1)
		groupless, member := subscribe(t, b, withoutGroup(topic)), subscribe(t, b, inGroup(topic))
		testbed.PutValues(t, b, topic, 0, "a")
		groupless.expect("a")
		member.expect("a")
		admin.do("POST", admin.stream+"/topics/"+topic+"/partitions", object{"partitions_count": 2}, nil)
		testbed.PutValues(t, b, topic, 2, "b")
		groupless.expect("b")
		member.expect("b")
	})
}

// The server answers a member without partitions as it does the owner of an empty partition 0.
func TestAStandbyHoldsNothingUntilItsTurn(t *testing.T) {
	t.Parallel()
	b := testbed.Open(t, expect.Env(t, iggyserver.Env))
	topic := testbed.Topic(t, b, 1)
	owner, standby := subscribe(t, b, inGroup(topic)), subscribe(t, b, inGroup(topic))
	testbed.PutValues(t, b, topic, 0, "a")
	owner.expect("a")
	expect.Eventually(t, "an empty share", func() bool {
		fetched := expect.Must(standby.Fetch(t.Context(), time.Second))(t)
		expect.Equal(t, len(fetched.Granted)+len(fetched.Chunks), 0)
		return fetched.Assigned
	})
	expect.OK(t, owner.Close(expect.Context(t)))
	standby.expect("a")
}

func TestACommitNeverUndoesAnotherClients(t *testing.T) {
	onEachServer(t, func(t *testing.T, env string) {
		b, admin := testbed.Open(t, editURL(t, expect.Env(t, env), nil, "groups", "single")), adminFor(t, env)
		topic := testbed.Topic(t, b, 1)
		testbed.PutValues(t, b, topic, 0, "a", "b", "c")
		slow := subscribe(t, b, inGroup(topic))
		slow.expect("a", "b", "c")
		admin.do("PUT", admin.topic(topic)+"/consumer-offsets", object{"consumer_id": "packers", "partition_id": 0, "offset": 1}, nil)
		expect.Is(t, slow.commit(1), broker.ErrRevoked)
		slow.expect("c")
	})
}

func TestAGroupCanBeSetBackToTheBeginning(t *testing.T) {
	onEachServer(t, func(t *testing.T, env string) {
		b, ctx := testbed.Open(t, expect.Env(t, env)), expect.Context(t)
		p := broker.Partition{Topic: testbed.Topic(t, b, 2)}
		testbed.PutValues(t, b, p.Topic, 0, "a", "b")
		for _, next := range []int64{2, 0, 1, 0} {
			expect.OK(t, b.Commit(ctx, "packers", broker.Offsets{p: next}))
			expect.Equal(t, expect.Must(b.Committed(ctx, "packers", p.Topic))(t), broker.Offsets{p: next})
		}
		expect.Says(t, b.Commit(ctx, "packers", broker.Offsets{p: 3}), "past the end")
	})
}

func TestAConsumerIDIsTheSameOnBothTransports(t *testing.T) {
	t.Parallel()
	overTCP := testbed.Open(t, editURL(t, expect.Env(t, iggyserver.Env), nil, "groups", "single"))
	overHTTP, ctx := testbed.Open(t, expect.Env(t, iggyserver.HTTPEnv)), expect.Context(t)
	topic := testbed.Name() + " /?&%é"
	expect.OK(t, broker.CreateTopic(ctx, overHTTP, broker.Topic{Name: topic, Partitions: 2}))
	testbed.PutValues(t, overTCP, topic, 0, "a", "b")
	for _, id := range []string{"packers", "7", "a/b?c=d&é %"} {
		for _, want := range []broker.Offsets{{{Topic: topic}: 1, {Topic: topic, ID: 1}: 0}, {{Topic: topic}: 0, {Topic: topic, ID: 1}: 0}} {
			expect.OK(t, overHTTP.Commit(ctx, id, want))
			expect.Equal(t, expect.Must(overTCP.Committed(ctx, id, topic))(t), want)
		}
	}
}

func TestAnAbsentCallerKeepsItsPlaceOnAServerWithHeartbeats(t *testing.T) {
	t.Parallel()
	_, url := iggyserver.Own(t, iggyserver.Env, iggyserver.Options{Env: []string{"IGGY_HEARTBEAT_ENABLED=true", "IGGY_HEARTBEAT_INTERVAL=3 s"}})
	b := testbed.Open(t, url)
	topic := testbed.Topic(t, b, 1)
	testbed.PutValues(t, b, topic, 0, "a")
	member := subscribe(t, b, inGroup(topic))
	member.expect("a")
	time.Sleep(8 * time.Second) // long enough for the server to drop the idle connections
	expect.OK(t, member.commit(1))
	expect.Must(b.Bounds(expect.Context(t), topic))(t)
	testbed.PutValues(t, b, topic, 0, "b")
	member.expect("b")
}

func TestMembersComeAndGoAndEveryMessageIsRead(t *testing.T) {
	t.Parallel()
	const partitions = 5
	b := testbed.Open(t, expect.Env(t, iggyserver.Env))
	topic := testbed.Topic(t, b, partitions)
	var members []*testReader
	for step, size := range []int{1, 2, 3, 2, 3, 4, 3, 2, 1} {
		if size > len(members) {
			members = append(members, subscribe(t, b, inGroup(topic)))
		} else {
			expect.OK(t, members[0].Close(expect.Context(t)))
			members = members[1:]
		}
		values := testbed.Numbers(step*partitions, (step+1)*partitions)
		for id, value := range values {
			testbed.PutValues(t, b, topic, int32(id), value)
		}
		expect.Eventually(t, "each partition has one reader, which is at its end", func() bool {
			var read []string
			held, idle := map[broker.Partition]int{}, 0
			for _, m := range members {
				m.until("a fetch", func() bool { return true })
				for _, lease := range m.live() {
					held[lease.Partition]++
					if step > 0 && lease.Start < int64(step) { // leave the newest message uncommitted
						_ = m.Commit(t.Context(), map[*broker.Lease]int64{lease: int64(step)})
					}
				}
				read = append(read, m.values...)
				if len(m.live()) == 0 {
					idle++
				}
			}
			for _, readers := range held {
				if readers > 1 {
					return false
				}
			}
			return idle == 0 && len(held) == partitions && !slices.ContainsFunc(values, func(v string) bool { return !slices.Contains(read, v) })
		})
	}
}

func TestAGroupIsNotAssignedBeforeItsTopicExists(t *testing.T) {
	onEachServer(t, func(t *testing.T, env string) {
		b, topic := testbed.Open(t, expect.Env(t, env)), testbed.Name()
		member := subscribe(t, b, inGroup(topic))
		assigned := func() bool { return expect.Must(member.Fetch(t.Context(), time.Second))(t).Assigned }
		expect.Equal(t, assigned(), false)
		expect.OK(t, broker.CreateTopic(expect.Context(t), b, broker.Topic{Name: topic}))
		expect.Eventually(t, "a share", assigned)
	})
}
