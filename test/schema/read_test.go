package schema_test

import (
	"context"
	"errors"
	"net/http"
	"regexp"
	"testing"
	"time"

	"github.com/waybill-go/waybill/await"
	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/schema"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/registryserver"
	"github.com/waybill-go/waybill/test/testbed"
)

func (f *fixture) trigger(cfg consumer.Config, t consumer.Trigger) *consumer.Consumer {
	c := f.consumer(cfg)
	f.background(func(ctx context.Context) error {
		return c.Realtime(ctx, t, func(_ context.Context, d consumer.Delivery) error { return f.record(&d.Message) })
	})
	return c
}

func (f *fixture) hub(registry broker.Registry) *await.Hub {
	cfg := await.Config{Topics: []string{f.topic}, Key: await.ByJSONPath("order.id"), Registry: registry, Logger: quiet, MaxIdleSleep: 50 * time.Millisecond}
	return testbed.Closing(f, expect.Must(await.Open(f.ctx, f.broker, cfg))(f))
}

func TestOnePathServesEveryFormatAndPlainJSON(t *testing.T) {
	eachFormat(t, func(f *fixture) {
		waiter := expect.Must(f.hub(f.registry).Register(await.Wait{Key: "B", Matcher: matchers.Regexp(regexp.MustCompile(`"step":2`))}))(f)
		f.send(0, "A", 1, "")
		f.send(0, "B", 1, "")
		f.evolve()
		f.send(0, "B", 2, "rush")
		testbed.PutValues(f, f.broker, f.topic, 0, "<not-json/>", `{"order":{"id":"B"},"step":3}`)
		f.trigger(f.config(), consumer.Trigger{Matcher: f.jsonPath("order.id", "B")})
		f.sees("B1", "B2", "B3")
		expect.Equal(f, expect.Must(waiter.Wait(f.ctx))(f).Offset, 2)
	})
}

func TestWithoutARegistryAFramedValueIsNotPassedOver(t *testing.T) {
	f := newFixture(t, schema.Avro)
	waiter := expect.Must(f.hub(nil).Register(await.Wait{Key: "A", Deadline: time.Now().Add(time.Second)}))(t)
	f.send(0, "A", 1, "")
	cfg := f.config()
	cfg.Registry = nil
	for _, m := range []matchers.Matcher{f.jsonPath("order.id", "A"), expect.Must(matchers.XPath("/Order", nil))(t)} {
		err := f.consumer(cfg).Realtime(f.ctx, consumer.Trigger{Matcher: m}, func(context.Context, consumer.Delivery) error { return nil })
		expect.Is(t, err, broker.ErrNoRegistry)
	}
	_, err := waiter.Wait(f.ctx)
	expect.Is(t, err, context.DeadlineExceeded)
	f.trigger(f.config(), consumer.Trigger{})
	f.sees("A1")
}

func TestAnOutageHoldsUpOnlyThePartitionThatNeedsTheRegistry(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]http.HandlerFunc{
		"dropped":       registryserver.Drop,
		"hanging":       registryserver.Hang,
		"a proxy's 404": registryserver.Answer(404, "<h1>Not Found</h1>"),
		"a login page":  registryserver.Answer(200, "<html>"),
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, schema.Avro)
			f.registry = f.open(schema.Config{URL: f.front.URL, Timeout: time.Second})
			letters := testbed.Topic(t, f.broker, 1)
			c := f.trigger(f.config(), consumer.Trigger{Matcher: matchers.Not(f.jsonPath("step", "0")), DeadLetterTopic: letters, Retry: consumer.Retry{Attempts: 1}})
			f.send(1, "B", 1, "")
			f.sees("B1")
			known := testbed.ReadAll(t, f.broker, f.topic)[0]

			f.front.Break(fault)
			f.evolve()
			f.send(0, "A", 1, "")
			f.send(0, "A", 2, "rush")
			f.send(0, "A", 3, "")
			f.sees("A1")
			expect.Eventually(t, "health shows it", func() bool { return errors.Is(c.Health().LastError, broker.ErrUnavailable) })
			expect.Equal(t, c.Health().Paused, []broker.Partition{{Topic: f.topic}})
			f.send(0, "A", 4, "")
			testbed.Put(t, f.broker, known)
			f.sees("B1")

			f.front.Heal()
			f.sees("A2", "A3", "A4")
			expect.Equal(t, len(testbed.ReadAll(t, f.broker, letters)), 0)
		})
	}
}

func TestAPollInAnOutageFailsAndCommitsNothing(t *testing.T) {
	f := newFixture(t, schema.Avro)
	f.send(0, "A", 1, "")
	cfg := f.config()
	cfg.Batch.Timeout = new(time.Duration(0))
	for fault, want := range map[int]error{500: broker.ErrUnavailable, 401: broker.ErrAuth} {
		f.front.Break(registryserver.Answer(fault, ""))
		cfg.Registry = f.open(schema.Config{URL: f.front.URL})
		c := f.consumer(cfg)
		_, err := c.Poll(f.ctx)
		expect.Is(t, err, want)
		expect.OK(t, c.Close(f.ctx))
	}
	f.front.Heal()
	f.trigger(f.config(), consumer.Trigger{})
	f.sees("A1")
}

func TestAWaitDoesNotTimeOutInAnOutage(t *testing.T) {
	f := newFixture(t, schema.Protobuf)
	f.front.Break(registryserver.Drop)
	hub := f.hub(f.registry)
	cursor := expect.Must(hub.Register(await.Wait{Key: "none"}))(t).Cursor()
	f.send(0, "A", 1, "")
	waiter := expect.Must(hub.Register(await.Wait{Key: "A", From: cursor, Deadline: time.Now().Add(100 * time.Millisecond)}))(t)
	f.meetsFault()
	f.meetsFault()
	f.front.Heal()
	reply := expect.Must(waiter.Wait(f.ctx))(t)
	expect.OK(t, f.record(&reply.Message))
	f.sees("A1")
}

func TestADamagedMessageIsADeadLetterWithItsOwnBytes(t *testing.T) {
	f := newFixture(t, schema.Avro)
	f.send(0, "A", 1, "")
	good := string(testbed.ReadAll(t, f.broker, f.topic)[0].Value)
	bad := []string{good[:len(good)-1], "\x00\x00\xff\xff\xffno such schema"}
	testbed.PutValues(t, f.broker, f.topic, 0, bad[0], bad[1], good)
	letters := testbed.Topic(t, f.broker, 1)
	f.trigger(f.config(), consumer.Trigger{Matcher: f.jsonPath("order.id", "A"), DeadLetterTopic: letters})
	f.sees("A1", "A1")
	expect.Equal(t, testbed.Values(testbed.ReadAll(t, f.broker, letters)), bad)
}
