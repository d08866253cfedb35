package iggy_test

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waybill-go/waybill/await"
	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/iggyserver"
	"github.com/waybill-go/waybill/test/testbed"
)

func crash(t *testing.T, server *iggyserver.Server) {
	server.Kill()
	expect.OK(t, server.Resume(expect.Context(t)))
}

func TestStoredSurvivesACrashAndMemoryDoesNot(t *testing.T) {
	onEachServer(t, func(t *testing.T, env string) {
		server, url := iggyserver.Own(t, env, iggyserver.Options{})
		values, topics := testbed.Numbers(0, 20), map[string]string{}
		for durability, settings := range map[string][]string{"default": nil, "fsync": {"durability", "fsync"}, "memory": {"durability", "memory"}} {
			b := testbed.Open(t, editURL(t, url, nil, settings...))
			topics[durability] = testbed.Topic(t, b, 1)
			testbed.PutValues(t, b, topics[durability], 0, values...)
		}
		crash(t, server)
		b := testbed.Open(t, url)
		expect.Equal(t, testbed.Values(testbed.ReadAll(t, b, topics["default"])), values)
		expect.Equal(t, testbed.Values(testbed.ReadAll(t, b, topics["fsync"])), values)
		expect.Equal(t, len(testbed.ReadAll(t, b, topics["memory"])), 0) // so the server doesn't keep them by itself
	})
}

func TestATriggerRidesOutCrashes(t *testing.T) {
	onEachServer(t, func(t *testing.T, env string) {
		server, url := iggyserver.Own(t, env, iggyserver.Options{})
		b, network := iggyserver.Faulty(t, url)
		topic := testbed.Topic(t, b, 3)
		ctx, stop := context.WithCancel(t.Context())
		c := testbed.Closing(t, expect.Must(consumer.Open(ctx, b, consumer.Config{
			Topics: []string{topic}, Group: "packers", CommitInterval: 20 * time.Millisecond, MaxIdleSleep: 20 * time.Millisecond,
		}))(t))
		var handled, stored sync.Map
		ended := expect.Go(func() error {
			return c.Realtime(ctx, consumer.Trigger{}, func(_ context.Context, d consumer.Delivery) error {
				handled.Store(string(d.Value), true)
				return nil
			})
		})

		var results sync.WaitGroup
		for n := range 3000 {
			results.Add(1)
			value := strconv.Itoa(n)
			b.Produce(&broker.Message{Topic: topic, Key: []byte(value), Value: []byte(value)}, broker.Route{}, func(err error) {
				defer results.Done()
				if err == nil {
					stored.Store(value, true)
				}
			})
			switch n % 1000 {
			case 500:
				results.Wait()
			case 900: // with messages in flight
				network.Down()
				crash(t, server)
				network.Heal()
			}
		}
		results.Wait()
		testbed.PutValues(t, b, topic, 0, "last")
		stored.Store("last", true)

		count := 0
		for value := range stored.Range {
			count++
			expect.Eventually(t, "handling "+value.(string), func() bool {
				if len(ended) > 0 {
					t.Fatal("the trigger ended:", <-ended)
				}
				_, ok := handled.Load(value)
				return ok
			})
		}
		stop()
		if count < 500 {
			t.Fatalf("only %d messages were stored", count)
		}
		if err := expect.Receive(t, ended); !errors.Is(err, context.Canceled) {
			expect.OK(t, err)
		}
	})
}

// A careless producer's messages are read and committed, and then lost. New ones
// take their offsets before the readers look again.
func TestNothingIsSkippedAfterALostTail(t *testing.T) {
	onEachServer(t, func(t *testing.T, env string) {
		server, url := iggyserver.Own(t, env, iggyserver.Options{})
		careful, careless := testbed.Open(t, url), testbed.Open(t, editURL(t, url, nil, "durability", "memory"))
		watching, network := iggyserver.Faulty(t, editURL(t, url, nil, "durability", "memory")) // others would flush what they read
		type scene struct {
			kept, fresh   []string
			topic         string
			loner, member *testReader
		}
		var scenes []*scene
		for _, kept := range [][]string{nil, {"kept", "too"}} {
			for _, fresh := range [][]string{{"a"}, {"a", "b"}, {"a", "b", "c"}} {
				if kept != nil && env == iggyserver.NextEnv {
					continue // with no flush, a topic keeps all or nothing
				}
				s := &scene{kept: kept, fresh: fresh, topic: testbed.Topic(t, careless, 1)}
				s.loner, s.member = subscribe(t, watching, withoutGroup(s.topic)), subscribe(t, watching, inGroup(s.topic))
				testbed.PutValues(t, careful, s.topic, 0, kept...)
				testbed.PutValues(t, careless, s.topic, 0, "lost", "too")
				s.loner.expect(append(kept, "lost", "too")...)
				s.member.expect(append(kept, "lost", "too")...)
				expect.OK(t, s.member.commit(int64(len(kept)+2)))
				scenes = append(scenes, s)
			}
		}
		network.Down()
		crash(t, server)
		for _, s := range scenes {
			testbed.PutValues(t, careless, s.topic, 0, s.fresh...)
		}
		network.Heal()
		for _, s := range scenes {
			if err := s.member.commit(int64(len(s.kept) + 2)); !errors.Is(err, broker.ErrUnavailable) {
				expect.Is(t, err, broker.ErrRevoked)
			}
			s.loner.expect(s.fresh...)
			s.member.expect(s.fresh...)
			lost := [][2]int64{{int64(len(s.kept)), int64(len(s.kept) + 2)}}
			s.loner.expectGaps(lost, nil)
			s.member.expectGaps(lost, nil)
			stored := expect.Must(careful.Committed(expect.Context(t), "packers", s.topic))(t)
			expect.Equal(t, stored, broker.Offsets{{Topic: s.topic}: int64(len(s.kept))})
		}
	})
}

func TestAnOffsetPastALostTailDoesNotComeBack(t *testing.T) {
	t.Parallel()
	server, url := iggyserver.Own(t, iggyserver.Env, iggyserver.Options{})
	b, careless := testbed.Open(t, url), testbed.Open(t, editURL(t, url, nil, "durability", "memory"))
	topic := testbed.Topic(t, b, 1)
	testbed.PutValues(t, b, topic, 0, "kept")
	testbed.PutValues(t, careless, topic, 0, "lost", "too")
	expect.OK(t, careless.Commit(expect.Context(t), "packers", broker.Offsets{{Topic: topic}: 3}))
	for range 2 {
		crash(t, server)
		if len(testbed.ReadAll(t, b, topic)) == 1 {
			testbed.PutValues(t, b, topic, 0, "a", "b", "c")
		}
		member := subscribe(t, b, inGroup(topic))
		member.expect("a", "b", "c")
		expect.OK(t, member.Close(expect.Context(t)))
	}
}

// A position past messages that a crash loses would skip the new ones that get their offsets.
func TestNoPositionPassesAMessageThatACrashCanLose(t *testing.T) {
	for _, env := range []string{iggyserver.Env, iggyserver.HTTPEnv} {
		t.Run(env, func(t *testing.T) {
			t.Parallel()
			server, url := iggyserver.Own(t, env, iggyserver.Options{})
			ctx, b, careless := expect.Context(t), testbed.Open(t, url), testbed.Open(t, editURL(t, url, nil, "durability", "memory"))
			topics := map[string]int{}
			for kept, takePosition := range map[int]func(topic string){
				0: func(string) {}, // so the server doesn't keep them by itself
				1: func(topic string) { subscribe(t, b, inGroup(topic)).expect("0") },
				2: func(topic string) { expect.OK(t, b.Commit(ctx, "packers", broker.Offsets{{Topic: topic}: 2})) },
				3: func(topic string) {
					expect.OK(t, expect.Must(await.Open(ctx, b, await.Config{Topics: []string{topic}}))(t).Close(ctx))
				},
			} {
				topic := testbed.Topic(t, b, 1)
				testbed.PutValues(t, careless, topic, 0, testbed.Numbers(0, max(kept, 1))...)
				takePosition(topic)
				topics[topic] = kept
			}
			crash(t, server)
			b = testbed.Open(t, url)
			for topic, kept := range topics {
				expect.Equal(t, len(testbed.ReadAll(t, b, topic)), kept)
			}
		})
	}
}

// What a crash takes from the server's memory was never stored, so a reader must not come to expect it.
func TestACrashMakesNoGapOfMessagesThatWereNeverStored(t *testing.T) {
	for env, flush := range flushMarkers {
		t.Run(env, func(t *testing.T) {
			t.Parallel()
			server, url := iggyserver.Own(t, env, iggyserver.Options{})
			b, careless := testbed.Open(t, url), testbed.Open(t, editURL(t, url, nil, "durability", "memory"))
			behind, joined, polled := testbed.Topic(t, b, 1), testbed.Topic(t, b, 1), testbed.Topic(t, b, 1)

			stored := testbed.Numbers(0, 8)
			testbed.PutValues(t, b, behind, 0, stored...)
			slow := subscribe(t, b, oneByOne(withoutGroup(behind)))
			slow.until("a message", func() bool { return len(slow.values) > 0 })
			testbed.PutValues(t, careless, behind, 0, "seen from afar")
			slow.until("some more", func() bool { return len(slow.values) > 3 })

			testbed.PutValues(t, careless, joined, 0, "seen at the start")
			idle := subscribe(t, b, withoutGroup(joined))

			var killed atomic.Bool
			deadly, beforeFlush := interrupted(t, url, flush)
			unlucky := subscribe(t, deadly, withoutGroup(polled))
			beforeFlush.Store(new(func() { server.Kill(); killed.Store(true) }))
			testbed.PutValues(t, careless, polled, 0, "polled, and lost")
			unlucky.until("the crash", killed.Load)
			expect.OK(t, server.Resume(expect.Context(t)))
			testbed.PutValues(t, testbed.Open(t, url), joined, 0, "new")

			idle.expect("seen at the start", "new")
			slow.expect(append(stored, "seen from afar")...)
			unlucky.fetchFor(time.Second)
			for _, reader := range []*testReader{idle, slow, unlucky} {
				reader.expectGaps(nil, nil)
			}
		})
	}
}
