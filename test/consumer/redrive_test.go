package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

// A letterbox is a fixture with a dead-letter topic.
type letterbox struct {
	*fixture
	dead    string
	skipped []error // by the last redrive
}

func newLetterbox(t *testing.T) *letterbox { return letterboxOf(newFixture(t, 1), 1) }

func letterboxOf(b *fixture, partitions int) *letterbox {
	return &letterbox{fixture: b, dead: testbed.Topic(b.T, b.broker, partitions)}
}

// letter returns a letter of version 1, whose key is the first byte of its value.
func (b *letterbox) letter(topic, group, value string) broker.Message {
	header := fmt.Appendf(nil, `{"version":1,"topic":%q,"group":%q}`, topic, group)
	return broker.Message{Topic: b.dead, Key: []byte(value[:1]), Value: []byte(value), Headers: []broker.Header{{Key: "waybill-dead-letter", Value: header}}}
}

func (b *letterbox) post(values ...string) {
	var letters []broker.Message
	for _, value := range values {
		letters = append(letters, b.letter(b.topic, b.group, value))
	}
	testbed.Put(b.T, b.broker, letters...)
}

// redrive returns the values that were sent, or that a dry run has listed.
func (b *letterbox) redrive(cfg consumer.RedriveConfig) (values []string, err error) {
	cfg.Topic, cfg.Group, b.skipped = b.dead, b.dead, nil
	cfg.Sent = func(l consumer.DeadLetter, _ sender.Receipt) { values = append(values, string(l.Original.Value)) }
	cfg.Skipped = func(err error) { b.skipped = append(b.skipped, err) }
	if cfg.DryRun != nil {
		cfg.DryRun = func(l consumer.Letter) error { values = append(values, string(l.Original.Value)); return nil }
	}
	_, err = consumer.Redrive(b.ctx, b.broker, cfg)
	return values, err
}

func (b *letterbox) expectRedrive(cfg consumer.RedriveConfig, values ...string) {
	b.Helper()
	expect.Equal(b.T, expect.Must(b.redrive(cfg))(b.T), values)
}

func (b *letterbox) stored() []broker.Message { return testbed.ReadAll(b.T, b.broker, b.topic) }

var (
	everything = consumer.RedriveConfig{}
	dryRun     = consumer.RedriveConfig{DryRun: func(consumer.Letter) error { return nil }}
)

func only(values ...string) consumer.RedriveConfig {
	return consumer.RedriveConfig{Select: func(l consumer.Letter) bool { return slices.Contains(values, string(l.Original.Value)) }}
}

func TestEachLetterGoesBackOnceWhateverIsSelected(t *testing.T) {
	b := newLetterbox(t)
	b.post("a1", "b1", "a2", "c1", "b2", "d1")
	b.expectRedrive(only("b1", "b2"), "b1", "b2")
	records := len(testbed.ReadAll(t, b.broker, b.dead))
	b.expectRedrive(only("b1", "b2"))
	b.expectRedrive(dryRun, "a1", "a2", "c1", "d1")
	expect.Equal(t, len(testbed.ReadAll(t, b.broker, b.dead)), records)

	values, err := b.redrive(only("a2", "c1"))
	expect.Is(t, err, consumer.ErrOutOfOrder)
	expect.Says(t, err, b.dead+"/0@0")
	expect.Equal(t, values, []string{"c1"})
	reorder, discard := only("a2"), only("d1")
	reorder.OutOfOrder, discard.Discard = true, true
	b.expectRedrive(reorder, "a2")
	b.expectRedrive(discard)
	b.expectRedrive(everything, "a1")
	b.expectRedrive(everything)
	expect.Equal(t, testbed.Values(b.stored()), []string{"b1", "b2", "c1", "a2", "a1"})

	// Another group has its own progress.
	expect.Equal(t, expect.Must(consumer.Redrive(b.ctx, b.broker, consumer.RedriveConfig{Topic: b.dead, Group: b.group}))(t), 6)
}

func TestRedrivesAgreeWithAModel(t *testing.T) {
	expect.Long(t)
	f := newFixture(t, 1)
	history := rapid.SliceOfN(rapid.SliceOfN(rapid.IntRange(0, 1<<12), 1, 12), 8, 8).Example(1)
	b, posted := letterboxOf(f, 1), 0
	var waiting []string
	for _, draws := range history {
		var fresh, selected, want, left []string
		for _, n := range draws {
			fresh, posted = append(fresh, fmt.Sprintf("%c%d", 'a'+(n+posted)%9, posted)), posted+1
		}
		b.post(fresh...)
		for i, value := range append(waiting, fresh...) {
			chosen := (draws[i%len(draws)]+i)%3 > 0
			if chosen {
				selected = append(selected, value)
			}
			if chosen && !slices.ContainsFunc(left, func(earlier string) bool { return earlier[0] == value[0] }) {
				want = append(want, value)
			} else {
				left = append(left, value)
			}
		}
		values, err := b.redrive(only(selected...))
		expect.Equal(t, []any{values, errors.Is(err, consumer.ErrOutOfOrder)}, []any{want, len(want) < len(selected)})
		waiting = left
	}
	b.expectRedrive(everything, waiting...)
}

func TestRedriveGoesOnFromTheOffsetOfTheRelease(t *testing.T) {
	b := newLetterbox(t)
	b.post("a", "b")
	expect.OK(t, b.broker.Commit(b.ctx, b.dead, broker.Offsets{{Topic: b.dead}: 1}))
	b.expectRedrive(dryRun, "b")
	b.expectRedrive(everything, "b")
	// The run's records are no lag, and a reader of letters doesn't get them.
	expect.Equal(t, expect.Must(b.broker.Committed(b.ctx, b.dead, b.dead))(t), broker.Offsets{{Topic: b.dead}: 4})
	b.expectPoll(b.open(consumer.Config{Topics: []string{b.dead}, Batch: noWait(10)}), consumer.CaughtUp, "a", "b")

	// It stands in for an offset that has expired.
	b.post("c")
	expect.OK(t, b.broker.Commit(b.ctx, b.dead, broker.Offsets{{Topic: b.dead}: 0}))
	b.expectRedrive(everything, "c")
}

func TestARedriveThatCannotRecordRepeatsNothing(t *testing.T) {
	b := newLetterbox(t)
	b.putRecord("", "foreign")
	b.post("a", "b", "c")
	for _, refusal := range []error{broker.ErrAuth, broker.ErrTooLarge, broker.ErrUnavailable} {
		restore := b.refusing(func(m *broker.Message) error { return errIf(m.Topic == b.dead, refusal) })
		_, err := b.redrive(only("c"))
		expect.Is(t, err, refusal)
		expect.Equal(t, len(b.stored()), 0)
		restore()
	}

	// A whole run needs only the group's offset, so it can't go past a letter that is refused.
	b.refusing(func(m *broker.Message) error { return errIf(m.Topic == b.dead, broker.ErrAuth) })
	restore := b.refusing(func(m *broker.Message) error { return errIf(string(m.Value) == "b", errPoison) })
	_, err := b.redrive(everything)
	expect.Is(t, err, errPoison)
	restore()
	b.expectRedrive(everything, "b", "c")
	b.expectRedrive(everything)
	expect.Equal(t, testbed.Values(b.stored()), []string{"a", "b", "c"})
}

func TestAKilledRedriveRepeatsAtMost100Letters(t *testing.T) {
	b := newLetterbox(t)
	b.post(testbed.Numbers(0, 450)...)
	// Nothing is stored from the 250th letter on, and the commits are undone.
	var produced atomic.Int64
	restore := b.refusing(func(m *broker.Message) error {
		if m.Topic == b.topic {
			produced.Add(1)
		}
		return errIf(produced.Load() >= 250, broker.ErrUnavailable)
	})
	_, err := b.redrive(everything)
	expect.Is(t, err, broker.ErrUnavailable)
	restore()
	expect.OK(t, b.broker.Commit(b.ctx, b.dead, broker.Offsets{{Topic: b.dead}: 0}))
	b.expectRedrive(everything, testbed.Numbers(200, 450)...)
}

func TestForeignMessagesAreReportedOnceAndPassedOver(t *testing.T) {
	b := newLetterbox(t)
	b.post("a")
	b.putRecord("", "")
	for _, header := range []string{"{", `{"version":1}`, `{"version":1,"topic":7}`, `{"version":2}`, `{"version":2,"head":{"size":9,"partition":5}}`} {
		b.putRecord(header, "x")
	}
	b.post("b")
	b.expectRedrive(only("b"), "b")
	expect.Equal(t, len(b.skipped), 6)
	for _, err := range b.skipped {
		expect.Is(t, err, consumer.ErrNoLetter)
	}
	b.expectRedrive(everything, "a")
	expect.Equal(t, len(b.skipped), 0)

	// A later release's letter waits for that release.
	b.putRecord(`{"version":3}`, "x")
	b.post("c")
	for _, want := range [][]string{{"c"}, nil} {
		values, err := b.redrive(everything)
		expect.Says(t, err, "version 3")
		expect.Equal(t, values, want)
	}
}

func (b *letterbox) putRecord(header, value string) {
	m := broker.Message{Topic: b.dead, Value: []byte(value)}
	if header != "" {
		m.Headers = []broker.Header{{Key: "waybill-dead-letter", Value: []byte(header)}}
	}
	testbed.Put(b.T, b.broker, m)
}

// A hookedBroker fails the messages for which refuse returns an error.
type hookedBroker struct {
	broker.Wrapper
	refuse func(*broker.Message) error
}

func (h hookedBroker) Produce(m *broker.Message, route broker.Route, done func(error)) {
	if err := h.refuse(m); err != nil {
		done(err)
	} else {
		h.Broker.Produce(m, route, done)
	}
}

// refusing makes the broker fail those messages until the result is called.
func (b *fixture) refusing(refuse func(*broker.Message) error) (restore func()) {
	plain := b.broker
	b.broker = hookedBroker{broker.Wrapper{Broker: plain}, refuse}
	return func() { b.broker = plain }
}

func TestALetterThatCannotGoBackHoldsOnlyItsKey(t *testing.T) {
	for _, refusal := range []error{broker.ErrTooLarge, errPoison} {
		t.Run(refusal.Error(), func(t *testing.T) {
			b := newLetterbox(t)
			gone := testbed.Name()
			testbed.Put(t, b.broker, b.letter(gone, b.group, "b0"))
			b.post("a1", "b1", "a2", "c1", "a3")
			testbed.Put(t, b.broker, b.letter(b.topic, "other", "a4"))
			restore := b.refusing(func(m *broker.Message) error { return errIf(string(m.Value) == "a2", refusal) })
			for _, want := range [][]string{{"a1", "b1", "c1", "a4"}, nil} {
				values, err := b.redrive(everything)
				expect.Is(t, err, broker.ErrUnknownTopic)
				expect.Equal(t, []any{values, len(b.skipped)}, []any{want, 3})
			}
			restore()
			expect.OK(t, broker.CreateTopic(b.ctx, b.broker, broker.Topic{Name: gone, Partitions: 1}))
			b.expectRedrive(everything, "b0", "a2", "a3")
		})
	}
}

func TestAnOutageOrAnInterruptDoublesNoLetter(t *testing.T) {
	b := newLetterbox(t)
	b.post("a", "b", "c", "d")
	restore := b.refusing(func(m *broker.Message) error { return errIf(string(m.Value) == "b", broker.ErrUnavailable) })
	_, err := b.redrive(only("a", "b", "c"))
	expect.Is(t, err, broker.ErrUnavailable)
	restore()

	whole := b.ctx
	ctx, interrupt := context.WithCancel(whole)
	b.ctx = ctx
	b.refusing(func(m *broker.Message) error {
		if m.Topic == b.topic {
			interrupt()
		}
		return nil
	})
	_, _ = b.redrive(everything)
	b.ctx = whole
	b.expectRedrive(everything)
	expect.Equal(t, testbed.Values(b.stored()), []string{"a", "c", "b", "d"})
}

func TestAnEditTakesItsLettersPlace(t *testing.T) {
	b := newLetterbox(t)
	b.post("a", "b")
	edit := func(place string, m broker.Message) consumer.RedriveConfig {
		return consumer.RedriveConfig{Edits: map[string]broker.Message{b.dead + place: m}}
	}
	good := broker.Message{Key: []byte("b"), Value: []byte("fixed"), Headers: []broker.Header{{Key: "h", Value: []byte("1")}}}
	_, err := b.redrive(edit("/0@0", good))
	expect.Says(t, err, `must keep "a"`)
	_, err = b.redrive(edit("/0@1", broker.Message{Topic: b.topic, Offset: 9, Key: good.Key}))
	expect.Says(t, err, "is of the message "+b.topic+"/0@9")
	b.expectRedrive(edit("/0@1", good), "fixed")
	_, err = b.redrive(edit("/0@1", good))
	expect.Says(t, err, "no selected letter")
	b.expectRedrive(everything, "a")
	expect.Equal(t, b.stored()[0].Headers[0], good.Headers[0])
}

// A countingBroker notes the most messages that were in flight at once.
type countingBroker struct {
	broker.Wrapper
	inFlight, most atomic.Int64
}

func (c *countingBroker) Produce(m *broker.Message, route broker.Route, done func(error)) {
	c.most.Store(max(c.most.Load(), c.inFlight.Add(1)))
	c.Broker.Produce(m, route, func(err error) { c.inFlight.Add(-1); done(err) })
}

func TestManyLettersOfAKeyGoBackInOrderWithoutARoundTripEach(t *testing.T) {
	b := newLetterbox(t)
	var all, odd, even []string
	for i := range 2500 {
		odd, even = append(odd, fmt.Sprint("a", i)), append(even, fmt.Sprint("b", i))
		all = append(all, odd[i], even[i])
	}
	b.post(all...)
	counting := &countingBroker{Wrapper: broker.Wrapper{Broker: b.broker}}
	b.broker = counting
	b.expectRedrive(consumer.RedriveConfig{Select: func(l consumer.Letter) bool { return l.Original.Key[0] == 'b' }}, even...)
	b.expectRedrive(everything, odd...)
	expect.Equal(t, testbed.Values(b.stored()), append(even, odd...))
	expect.Equal(t, counting.most.Load() > 1, true)
}

func TestOnlyItsOwnGroupGetsARedrivenMessage(t *testing.T) {
	b := newLetterbox(t)
	testbed.Put(t, b.broker, b.letter(b.topic, "billing", "m-billing"), b.letter(b.topic, "", "m-none"))
	b.expectRedrive(everything, "m-billing", "m-none")
	b.post("m-all")
	b.expectRedrive(consumer.RedriveConfig{AllGroups: true}, "m-all")
	read := func(topic, group string) []string {
		return testbed.Values(b.poll(b.open(consumer.Config{Topics: []string{topic}, Group: group, Batch: noWait(10)})).Messages)
	}
	expect.Equal(t, read(b.topic, "billing"), []string{"m-billing", "m-all"})
	expect.Equal(t, read(b.topic, "shipping"), []string{"m-all"})
	expect.Equal(t, read(b.topic, ""), []string{"m-billing", "m-none", "m-all"})
	match := expect.Must(b.open(consumer.Config{Group: testbed.Name()}).Await(b.ctx, prefixed, "m-"))(t)
	expect.Equal(t, string(match.Payload), "all")

	// A new message that inherits the mark is for everyone.
	copied, derived := b.stored()[0], b.stored()[0]
	copied.Topic, derived.Value = testbed.Topic(t, b.broker, 1), []byte("derived")
	testbed.Put(t, b.broker, copied, derived, b.stored()[0])
	expect.Equal(t, read(copied.Topic, "shipping"), []string{"m-billing"})

	var handled []string
	run := b.realtime(consumer.Config{}, consumer.Trigger{}, func(_ context.Context, d consumer.Delivery) error {
		handled = append(handled, string(d.Value))
		return nil
	})
	expect.Eventually(t, "the last one, which is passed over, is committed", func() bool { return b.committed(0) == 5 })
	expect.OK(t, run.shutDown())
	expect.Equal(t, strings.Join(handled, " "), "m-all derived")
}

// Marks stay in topics, and other clients may read them.
func TestRedriveMarkFormatVersion1(t *testing.T) {
	b := fixtureOn(t, testbed.Open(t, testbed.Embedded(t).URL()), 1)
	expect.OK(t, broker.CreateTopic(b.ctx, b.broker, broker.Topic{Name: "1234", Partitions: 1}))
	for _, mark := range []string{"1 cbf43926 billing", "2 cbf43926 billing"} {
		testbed.Put(t, b.broker, broker.Message{Topic: "1234", Key: []byte("56"), Value: []byte("789"), Headers: []broker.Header{{Key: "waybill-redrive", Value: []byte(mark)}}})
	}
	batch := b.poll(b.member(consumer.Config{Topics: []string{"1234"}, Batch: consumer.Limits{Timeout: new(time.Duration(0))}}))
	expect.Equal(t, []any{len(batch.Messages), batch.Messages[0].Offset}, []any{1, int64(1)})
}
