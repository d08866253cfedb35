package consumer_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

func TestDeadLettersKeepEverythingAndGoBack(t *testing.T) {
	b := newFixture(t, 2)
	dead := testbed.Topic(t, b.broker, 1)
	bad := broker.Message{Topic: b.topic, Partition: 1, Key: []byte{0xff}, Value: []byte("m-bad\x00"), Headers: []broker.Header{{Key: "h"}, {Key: "h", Value: []byte("2")}}}
	testbed.Put(t, b.broker, bad)
	b.put(1, "m-good")
	trigger := consumer.Trigger{DeadLetterTopic: dead, Retry: quickRetry, Matcher: prefixed, Args: "m"}
	run := b.realtime(consumer.Config{}, trigger, func(_ context.Context, d consumer.Delivery) error {
		return errIf(d.Key != nil, fmt.Errorf("no stock%s", strings.Repeat("é", 5000)))
	})
	expect.Eventually(t, "both are committed", func() bool { return b.committed(1) == 2 })
	b.put(1, "poison")
	expect.Eventually(t, "the matcher's failure is committed", func() bool { return b.committed(1) == 3 })

	letters := testbed.ReadAll(t, b.broker, dead)
	letter, original := expect.Must(consumer.ParseDeadLetter(letters[0]))(t), testbed.ReadAll(t, b.broker, b.topic)[0]
	original.Time = original.Time.UTC()
	if !letter.Original.Time.Equal(original.Time) {
		t.Fatal("the time changed")
	}
	letter.Original.Time = original.Time
	expect.Equal(t, letter, consumer.DeadLetter{Original: original, Group: b.group, Attempts: 15, Reason: "no stock" + strings.Repeat("é", 992)})
	expect.Equal(t, expect.Must(consumer.ParseDeadLetter(letters[1]))(t).Reason, "poison")

	// They fail again at once, and this run leaves those for the next.
	cfg := consumer.RedriveConfig{Topic: dead, Group: testbed.Name()}
	expect.Equal(t, expect.Must(consumer.Redrive(b.ctx, b.broker, cfg))(t), 2)
	expect.Eventually(t, "they have failed again", func() bool { return b.committed(1) == 5 })
	expect.OK(t, run.shutDown())
	back := testbed.ReadAll(t, b.broker, b.topic)[3]
	expect.Equal(t, []any{back.Partition, back.Key, back.Value, back.Headers[:2]}, []any{bad.Partition, bad.Key, bad.Value, bad.Headers})
	expect.Equal(t, expect.Must(consumer.Redrive(b.ctx, b.broker, cfg))(t), 2)
	expect.Equal(t, expect.Must(consumer.Redrive(b.ctx, b.broker, cfg))(t), 0)
	// A letter that went back twice has one mark.
	for _, m := range testbed.ReadAll(t, b.broker, b.topic)[5:] {
		expect.Equal(t, slices.IndexFunc(m.Headers, func(h broker.Header) bool { return h.Key == "waybill-redrive" }), len(m.Headers)-1)
	}
}

func TestWhatAHandlerEditsReachesNeitherItsRetryNorTheDeadLetter(t *testing.T) {
	for _, trigger := range []string{"Realtime", "Interval"} {
		t.Run(trigger, func(t *testing.T) {
			b := newFixture(t, 1)
			originals := testbed.Messages(b.topic, 0, "a", "b")
			for i := range originals {
				originals[i].Headers = []broker.Header{{Key: "h", Value: []byte("1")}}
			}
			testbed.Put(t, b.broker, originals...)
			edit := func(m *broker.Message) error {
				if len(m.Value) != 1 || m.Headers[0].Key != "h" {
					t.Errorf("an attempt got %q with the headers %s", m.Value, m.Headers)
				}
				m.Value, m.Headers[0] = []byte("edited"), broker.Header{Key: "edited"}
				return errPoison
			}

			c, dead := b.member(consumer.Config{}), testbed.Topic(t, b.broker, 1)
			settings := consumer.Trigger{DeadLetterTopic: dead, Retry: quickRetry}
			ctx, stop := context.WithCancel(b.ctx)
			ended := expect.Go(func() error {
				if trigger == "Realtime" {
					return c.Realtime(ctx, settings, func(_ context.Context, d consumer.Delivery) error { return edit(&d.Message) })
				}
				settings.Every = 10 * time.Millisecond
				return c.Interval(ctx, settings, func(_ context.Context, batch *consumer.Batch) error {
					err := edit(&batch.Messages[0])
					batch.Messages = slices.Delete(batch.Messages, 0, 1)
					return err
				})
			})
			expect.Eventually(t, "both are committed", func() bool { return b.committed(0) == 2 })
			stop()
			expect.OK(t, expect.Receive(t, ended))

			letters := testbed.ReadAll(t, b.broker, dead)
			expect.Equal(t, testbed.Values(letters), []string{"a", "b"})
			expect.Equal(t, letters[0].Headers[0], originals[0].Headers[0])
		})
	}
}

func TestANilHandlerIsRefused(t *testing.T) {
	b := newFixture(t, 1)
	c := b.member(consumer.Config{})
	expect.Says(t, c.Realtime(b.ctx, consumer.Trigger{}, nil), "the handler is nil")
	expect.Says(t, c.Interval(b.ctx, consumer.Trigger{}, nil), "the handler is nil")
	expect.Says(t, consumer.Once(b.ctx, b.broker, consumer.Config{Topics: []string{b.topic}}, nil), "the handler is nil")
}

func TestNothingIsCommittedUnlessItsDeadLetterIsStored(t *testing.T) {
	b := newFixture(t, 1)
	b.put(0, "a")
	dead := testbed.Topic(t, b.broker, 1)
	b.refusing(func(m *broker.Message) error { return errIf(m.Topic == dead, broker.ErrTooLarge) })
	fail := func(context.Context, *consumer.Batch) error { return consumer.Permanent(errPoison) }
	expect.Is(t, b.interval(consumer.Config{}, consumer.Trigger{DeadLetterTopic: dead}, fail).wait(), errPoison, broker.ErrTooLarge)
	expect.Equal(t, b.committed(0), 0)

	expect.Is(t, b.interval(consumer.Config{}, consumer.Trigger{DeadLetterTopic: testbed.Name()}, fail).wait(), broker.ErrUnknownTopic)
	expect.Says(t, b.interval(consumer.Config{}, consumer.Trigger{DeadLetterTopic: b.topic}, fail).wait(), "for ever")
}

// Letters wait in topics for long, so every later release must read this one.
func TestDeadLetterFormatVersion1(t *testing.T) {
	header := `{"version":1,"topic":"orders","partition":2,"offset":7,"timestamp":"2026-01-02T03:04:05Z","group":"g","attempts":3,"reason":"why"}`
	m := broker.Message{Value: []byte("v"), Headers: []broker.Header{{Key: "waybill-dead-letter", Value: []byte(header)}}}
	letter := expect.Must(consumer.ParseDeadLetter(m))(t)
	expect.Equal(t, []any{letter.Original.Place(), letter.Original.Time, len(letter.Original.Headers), letter.Group, letter.Attempts, letter.Reason},
		[]any{"orders/2@7", time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC), 0, "g", 3, "why"})

	m.Headers[0].Value = []byte(`{"version":3}`)
	_, err := consumer.ParseDeadLetter(m)
	expect.Says(t, err, "version 3")
}
