package iggy_test

import (
	"strings"
	"testing"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/iggyserver"
	"github.com/waybill-go/waybill/test/testbed"
)

// crashAndCut kills the server, and takes bytes off each topic's newest index and log.
func crashAndCut(t *testing.T, server *iggyserver.Server, cuts map[string][2]int64) {
	admin, segments := adminOf(t, server.HTTPURL()), map[iggyserver.Segment][2]int64{}
	for topic, cut := range cuts {
		segments[newestSegment(t, server, admin, topic)] = cut
	}
	server.Kill()
	for segment, cut := range segments {
		expect.OK(t, segment.Shorten(cut[0], cut[1]))
	}
	expect.OK(t, server.Resume(expect.Context(t)))
}

// withShortResendWait returns a Broker that doesn't wait long for a message to be sent again.
func withShortResendWait(t *testing.T, url string) broker.Broker {
	return testbed.Open(t, editURL(t, url, nil, "request_timeout", "5s"))
}

func TestATornWriteAtTheStartOfALaterSegment(t *testing.T) {
	t.Parallel()
	server, _ := iggyserver.Own(t, iggyserver.Env, iggyserver.Options{Env: []string{"IGGY_SYSTEM_SEGMENT_SIZE=4KiB"}})
	b, admin, large := testbed.Open(t, server.URL()), adminOf(t, server.HTTPURL()), strings.Repeat("x", 5000)
	cuts := map[string][2]int64{}
	for _, torn := range []tornWrite{{1, 0}, {2, 0}, {1, 10}, {1, 400}, {2, 400}} {
		topic := testbed.Topic(t, b, 1)
		testbed.PutValues(t, b, topic, 0, large)
		testbed.PutValues(t, b, topic, 0, "closes the segment")
		putUnindexed(admin, topic, torn.unindexed)
		flush(admin, topic)
		expect.Equal(t, newestSegment(t, server, admin, topic).Start, 2)
		cuts[topic] = [2]int64{int64(torn.unindexed) * entry, torn.logCut}
	}
	crashAndCut(t, server, cuts)

	brokers := []broker.Broker{testbed.Open(t, server.URL()), testbed.Open(t, server.HTTPURL())}
	for topic := range cuts {
		s := &tornTopic{name: topic, stored: []string{large, "closes the segment"}}
		for _, b := range brokers {
			expect.Equal(t, expect.Must(b.Bounds(expect.Context(t), topic))(t)[broker.Partition{Topic: topic}].End, 2)
			s.readers = append(s.readers, subscribe(t, b, inGroup(topic)))
		}
		for i, values := range [][]string{nil, {"a", "b", "c"}, {"d", large, "e"}, {"in the next segment", "too"}} {
			testbed.PutValues(t, brokers[i%2], topic, 0, values...)
			s.stored = append(s.stored, values...)
			for _, r := range s.readers {
				s.expect(r)
			}
		}
		for _, b := range brokers {
			s.expect(subscribe(t, b, withoutGroup(topic)))
			s.expect(subscribe(t, b, oneByOne(withoutGroup(topic))))
		}
	}
}

// Another client doesn't read its message back. Only behind a partial message is that out of HTTP's reach.
func TestAnotherClientsMessageAfterATornWriteIsReadOrAGap(t *testing.T) {
	t.Parallel()
	server, url := iggyserver.Own(t, iggyserver.Env, iggyserver.Options{})
	b, admin := testbed.Open(t, url), adminOf(t, server.HTTPURL())
	whole, part := testbed.Topic(t, b, 1), testbed.Topic(t, b, 1)
	for _, topic := range []string{whole, part} {
		testbed.PutValues(t, b, topic, 0, "a")
		putUnindexed(admin, topic, 2)
		flush(admin, topic)
	}
	crashAndCut(t, server, map[string][2]int64{whole: {2 * entry, 0}, part: {2 * entry, 10}})
	other, admin := testbed.Open(t, editURL(t, url, nil, "durability", "memory")), adminOf(t, server.HTTPURL())
	for _, topic := range []string{whole, part} {
		testbed.PutValues(t, other, topic, 0, "b", "c")
		flush(admin, topic)
		subscribe(t, testbed.Open(t, url), withoutGroup(topic)).expect("a", "b", "c")
	}
	b = withShortResendWait(t, server.HTTPURL())
	subscribe(t, b, withoutGroup(whole)).expect("a", "b", "c")
	r := subscribe(t, b, withoutGroup(part))
	r.expect("a", "c")
	r.expectGaps([][2]int64{{1, 2}}, [][2]int64{{1, 2}})
}

// A crash of the machine can leave the index longer than the log.
func TestEntriesWithoutTheirBytesAreAGapAndNoMore(t *testing.T) {
	for _, env := range []string{iggyserver.Env, iggyserver.HTTPEnv} {
		t.Run(env, func(t *testing.T) {
			t.Parallel()
			server, url := iggyserver.Own(t, env, iggyserver.Options{})
			b, admin := testbed.Open(t, url), adminOf(t, server.HTTPURL())
			cuts, kept := map[string][2]int64{}, map[string]int64{}
			for cut, left := range map[int64]int64{10: 40, unindexedSize: 40, 30 * unindexedSize: 11, 40 * unindexedSize: 1, 30*unindexedSize + 10: 10} {
				topic := testbed.Topic(t, b, 1)
				testbed.PutValues(t, b, topic, 0, "a")
				putUnindexed(admin, topic, 40)
				flush(admin, topic)
				cuts[topic], kept[topic] = [2]int64{0, cut}, left
			}
			crashAndCut(t, server, cuts)
			b, values := testbed.Open(t, url), testbed.Numbers(0, 400)
			readers := map[*testReader]int64{}
			for topic, left := range kept {
				testbed.PutValues(t, b, topic, 0, values...)
				readers[subscribe(t, b, inGroup(topic))] = left
			}
			for r, left := range readers {
				r.until("the end", func() bool { return len(r.values) >= int(left)+len(values) })
				expect.Equal(t, withoutUnindexed(r.values), append([]string{"a"}, values...))
				r.expectGaps([][2]int64{{left, 41}}, [][2]int64{{left, 41}})
			}
		})
	}
}

// No client can read what these servers write afterwards.
func TestNothingIsStoredInALogThatIsBeyondReading(t *testing.T) {
	const nextEntry = 24
	for env, cut := range map[string][2]int64{iggyserver.Env: {entry / 2, 0}, iggyserver.HTTPEnv: {entry / 2, 0}, iggyserver.NextEnv: {nextEntry, 10}} {
		t.Run(env, func(t *testing.T) {
			t.Parallel()
			server, url := iggyserver.Own(t, env, iggyserver.Options{})
			b := testbed.Open(t, url)
			topic := testbed.Topic(t, b, 1)
			for _, value := range []string{"a", "b", "torn"} {
				testbed.PutValues(t, b, topic, 0, value)
			}
			crashAndCut(t, server, map[string][2]int64{topic: cut})
			for _, b := range []broker.Broker{b, b, testbed.Open(t, url)} {
				err := send(t, b, &broker.Message{Topic: topic, Value: []byte("c")})
				expect.Says(t, err, "can't read it back")
				expect.Equal(t, broker.OutcomeOf(err), broker.Unknown)
			}
			r := subscribe(t, withShortResendWait(t, url), withoutGroup(topic))
			r.until("a gap", func() bool { return len(r.unread) > 0 })
			expect.Equal(t, r.values[:2], []string{"a", "b"})
		})
	}
}

func TestIggyNextFindsWholeBatchesThatItsIndexLacks(t *testing.T) {
	t.Parallel()
	server, url := iggyserver.Own(t, iggyserver.NextEnv, iggyserver.Options{})
	b := testbed.Open(t, url)
	topic := testbed.Topic(t, b, 1)
	testbed.PutValues(t, b, topic, 0, "a")
	testbed.PutValues(t, b, topic, 0, "b")
	crashAndCut(t, server, map[string][2]int64{topic: {24, 0}})
	testbed.PutValues(t, b, topic, 0, "c", "d")
	subscribe(t, b, inGroup(topic)).expect("a", "b", "c", "d")
}
