package iggy_test

import (
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/faultnet"
	"github.com/waybill-go/waybill/test/iggyserver"
	"github.com/waybill-go/waybill/test/testbed"
)

const session = 4 * time.Second

func singleURL(t *testing.T, url string) string {
	return editURL(t, url, nil, "groups", "single", "session_timeout", session.String())
}

// standBy checks that a reader gets nothing for a while.
func (r *testReader) standBy(d time.Duration) {
	r.t.Helper()
	r.fetchFor(d)
	if r.assigned || len(r.live())+len(r.values) > 0 {
		r.t.Fatalf("a standby is assigned: %t, has %d leases and has read %q", r.assigned, len(r.live()), r.values)
	}
}

// lockHolder returns a reader that has read "a" and "b" and committed the first, and its network.
func lockHolder(t *testing.T, url string) (first *testReader, network *faultnet.Net, topic string) {
	b, network := iggyserver.Faulty(t, url)
	topic = testbed.Topic(t, b, 1)
	testbed.PutValues(t, b, topic, 0, "a", "b")
	first = subscribe(t, b, inGroup(topic))
	first.expect("a", "b")
	expect.OK(t, first.commit(1))
	return first, network, topic
}

func TestASecondReaderStandsByUntilTheFirstCloses(t *testing.T) {
	onEachServer(t, func(t *testing.T, env string) {
		url := editURL(t, expect.Env(t, env), nil, "groups", "single", "session_timeout", "20s")
		first, _, topic := lockHolder(t, url)
		b := testbed.Open(t, url)
		second := subscribe(t, b, inGroup(topic))
		second.standBy(time.Second)
		expect.Is(t, b.Commit(expect.Context(t), "packers", broker.Offsets{{Topic: topic}: 0}), broker.ErrGroupActive)

		expect.OK(t, first.Close(expect.Context(t)))
		expect.Sooner(t, 5*time.Second, func() { second.expect("b") }) // it doesn't wait for the session timeout
		expect.Equal(t, second.assigned, true)
		expect.OK(t, second.Close(expect.Context(t)))
		admin := adminFor(t, env)
		expect.Equal(t, len(admin.marks(topic, "waybill-lock"))+len(admin.marks(topic, "waybill-knock")), 0)
	})
}

func TestAStandbyReplacesAReaderThatFreezes(t *testing.T) {
	onEachServer(t, func(t *testing.T, env string) {
		url := singleURL(t, expect.Env(t, env))
		first, network, topic := lockHolder(t, url)
		b := testbed.Open(t, url)
		second := subscribe(t, b, inGroup(topic))
		second.standBy(session / 2) // so it has had an answer, and must notice the silence by itself

		network.Withhold()
		second.expect("b")
		expect.Equal(t, len(first.live()), 0)
		network.Down()
		network.Heal()
		expect.Is(t, first.commit(2), broker.ErrRevoked)
		testbed.PutValues(t, b, topic, 0, "c")
		second.expect("c")
		first.standBy(time.Second)

		expect.OK(t, second.commit(2))
		expect.OK(t, second.Close(expect.Context(t)))
		first.expect("c")
	})
}

// Another reader's takeover can come early, if the two don't agree on the time.
func TestACommitIsRefusedOnceTheLockIsGone(t *testing.T) {
	onEachServer(t, func(t *testing.T, env string) {
		first, _, topic := lockHolder(t, editURL(t, expect.Env(t, env), nil, "groups", "single", "session_timeout", "1h"))
		admin := adminFor(t, env)
		admin.do("DELETE", admin.topic(topic)+"/consumer-groups/"+admin.marks(topic, "waybill-lock")[0], nil, nil)
		expect.Is(t, first.commit(2), broker.ErrRevoked)
		first.expect("b")
	})
}

func TestShortTriesGetPastADeadReader(t *testing.T) {
	onEachServer(t, func(t *testing.T, env string) {
		url := singleURL(t, expect.Env(t, env))
		_, network, topic := lockHolder(t, url)
		b, start := testbed.Open(t, url), time.Now()
		network.Down()
		expect.Eventually(t, "a commit from outside", func() bool {
			return b.Commit(expect.Within(t, session/2), "packers", broker.Offsets{{Topic: topic}: 0}) == nil
		})
		if took := time.Since(start); took < session {
			t.Fatalf("the lock was broken after %v", took)
		}
		expect.Equal(t, len(adminFor(t, env).marks(topic, "waybill-knock")), 0)
		expect.Equal(t, len(adminFor(t, env).marks(topic, "waybill-lock")), 0) // so the next reader doesn't wait
		subscribe(t, b, inGroup(topic)).expect("a", "b")
	})
}

func TestOfReadersThatRaceOneGetsTheTopic(t *testing.T) {
	onEachServer(t, func(t *testing.T, env string) {
		b := testbed.Open(t, editURL(t, expect.Env(t, env), nil, "groups", "single"))
		for range 5 {
			topic := testbed.Topic(t, b, 1)
			testbed.PutValues(t, b, topic, 0, "a")
			readers, errs := make([]broker.Reader, 4), make([]error, 4)
			var racing sync.WaitGroup
			for i := range readers {
				racing.Go(func() { readers[i], errs[i] = b.Subscribe(expect.Context(t), inGroup(topic)) })
			}
			racing.Wait()
			var racers []*testReader
			for i, r := range readers {
				expect.OK(t, errs[i])
				racers = append(racers, &testReader{t: t, Reader: r})
			}
			leases := 0
			expect.Eventually(t, "a winner", func() bool {
				for _, reader := range racers {
					reader.fetchFor(0)
					leases += len(reader.leases)
				}
				return leases > 0
			})
			expect.Equal(t, leases, 1)
			for _, r := range readers {
				expect.OK(t, r.Close(expect.Context(t)))
			}
		}
	})
}

// Iggy 0.8 appends each change of a consumer group to a file that it never cuts.
func TestAReaderAndItsStandbyAddNothingToTheServersState(t *testing.T) {
	t.Parallel()
	server, url := iggyserver.Own(t, iggyserver.HTTPEnv, iggyserver.Options{})
	const session = 6 * time.Second
	url = editURL(t, url, nil, "session_timeout", session.String())
	first, _, topic := lockHolder(t, url)
	first.leases[0].SetNote("a-note")
	expect.OK(t, first.commit(1))
	second := subscribe(t, testbed.Open(t, url), inGroup(topic))
	admin := adminOf(t, url)
	expect.Eventually(t, "an answer", func() bool { return len(admin.marks(topic, "waybill-knock")) == 0 })
	second.standBy(time.Second)

	size := func() int64 { return expect.Must(os.Stat(filepath.Join(server.Dir, "data/state/log")))(t).Size() }
	before := size()
	second.standBy(3 * session / 2)
	expect.OK(t, first.commit(1))
	expect.OK(t, first.commit(2))
	expect.Equal(t, size(), before)
}
