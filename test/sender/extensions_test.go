package sender_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/antchfx/xmlquery"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/xmldoc"
)

// recorder is a backend and a parent transaction. It keeps each message as text, and fails the value "bad".
type recorder struct {
	instant
	messages     []string
	destinations []*broker.Destination
	cluster      string
}

func (r *recorder) Caps() broker.Caps { return broker.Caps{Guards: true, Cluster: r.cluster} }

func (r *recorder) Produce(m *broker.Message, route broker.Route, done func(error)) {
	done(r.Stage(context.Background(), m, route))
}

func (r *recorder) Stage(_ context.Context, m *broker.Message, route broker.Route) error {
	if string(m.Value) == "bad" {
		return errBad
	}
	r.messages = append(r.messages, fmt.Sprintf("%s=%s%s", m.Key, m.Value, m.Headers))
	r.destinations = append(r.destinations, route.Destination)
	return nil
}

// inEveryWay runs test for each way to send. Its send returns the message's result.
func inEveryWay(t *testing.T, test func(t *testing.T, open func(sender.Config) *sender.Sender, r *recorder, send func(sender.Message) error)) {
	for _, way := range []string{"Send", "SendAsync", "SendBatch", "SendIn"} {
		t.Run(way, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var s *sender.Sender
				ctx, r := t.Context(), new(recorder)
				open := func(cfg sender.Config) *sender.Sender {
					cfg.Topic = "t"
					s = expect.Must(sender.New(r, cfg))(t)
					return s
				}
				test(t, open, r, func(m sender.Message) (err error) {
					switch way {
					case "Send":
						_, err = s.Send(ctx, m)
					case "SendAsync":
						err = errors.Join(s.SendAsync(ctx, m, nil), s.Flush(ctx))
					case "SendBatch":
						_, err = s.SendBatch(ctx, []sender.Message{m})
					case "SendIn":
						err = s.SendIn(ctx, r, m)
					}
					return err
				})
			})
		})
	}
}

func valueAsKey(m *broker.Message) ([]byte, error) { return m.Value, nil }

var errRefused = errors.New("refused")

var upper = sender.EncoderFunc(func(_ context.Context, topic string, value []byte) ([]byte, error) {
	switch string(value) {
	case "refuse":
		return nil, errRefused
	case "nil":
		return nil, nil
	}
	return append([]byte(topic+":"), bytes.ToUpper(value)...), nil
})

func TestAKeyFuncSeesHeadersAndTheValueBeforeItIsEncoded(t *testing.T) {
	keyFunc := func(m *broker.Message) ([]byte, error) {
		switch string(m.Value) {
		case "keyless":
			return nil, nil
		case "unreadable":
			return nil, errRefused
		}
		return fmt.Appendf(nil, "%s/%s/%d", m.Topic, m.Value, len(m.Headers)), nil
	}
	inEveryWay(t, func(t *testing.T, open func(sender.Config) *sender.Sender, r *recorder, send func(sender.Message) error) {
		s := open(sender.Config{KeyFunc: keyFunc, RequireKey: true, Encoder: upper, Headers: []broker.Header{{Key: "static"}}})
		m := sender.Message{Value: []byte("a"), Headers: []broker.Header{{Key: "own"}}}
		expect.Equal(t, string(expect.Must(s.Key(m))(t)), "t/a/2")
		expect.OK(t, send(m))
		expect.Is(t, send(text("keyless")), sender.ErrNoKey)
		expect.Is(t, send(text("unreadable")), errRefused)
		expect.OK(t, send(keyed("own", "unreadable")))
		expect.Equal(t, r.messages, []string{"t/a/2=t:A[{static } {own }]", "own=t:UNREADABLE[{static }]"})
		expect.Equal(t, []int64{s.Stats().UnresolvedKeys, s.Stats().NotStored}, []int64{1, 2})
	})
}

func TestWhatAKeyFuncOrAnEncoderReturnsOfTheValueIsCopied(t *testing.T) {
	b, buffer := new(holding), []byte("old")
	same := sender.EncoderFunc(func(_ context.Context, _ string, value []byte) ([]byte, error) { return value, nil })
	s := expect.Must(sender.New(b, sender.Config{Topic: "t", KeyFunc: valueAsKey, Encoder: same}))(t)
	expect.OK(t, s.SendAsync(t.Context(), sender.Message{Value: buffer}, nil))
	copy(buffer, "new")
	expect.Equal(t, fmt.Sprintf("%s %s", b.messages[0].Key, b.messages[0].Value), "old old")
}

func TestAnEncoderCanRefuseButNeitherSeesNorMakesATombstone(t *testing.T) {
	inEveryWay(t, func(t *testing.T, open func(sender.Config) *sender.Sender, r *recorder, send func(sender.Message) error) {
		open(sender.Config{Key: "k", Encoder: upper})
		expect.Is(t, send(text("refuse")), errRefused)
		expect.Says(t, send(text("nil")), "nil value")
		expect.OK(t, send(sender.Message{}))
		expect.Equal(t, r.messages, []string{"k=[]"})
	})
}

func TestXMLToJSONGivesTheSameWhenWrapped(t *testing.T) {
	toJSON, r := expect.Must(sender.XMLToJSON(xmldoc.JSONOptions{}))(t), new(recorder)
	for _, cfg := range []sender.Config{{JSON: &xmldoc.JSONOptions{}}, {Encoder: toJSON}, {Encoder: sender.EncoderFunc(toJSON.Encode)}} {
		cfg.Topic, cfg.KeyXPath = "t", keyPath
		expect.Must(expect.Must(sender.New(r, cfg))(t).Send(t.Context(), order("7")))(t)
	}
	expect.Equal(t, r.messages, slices.Repeat([]string{`7={"No":"7"}[]`}, 3))
}

// observing is middleware that adds a line to log for each result.
func observing(name string, log *[]string) sender.Middleware {
	return func(next sender.SendFunc) sender.SendFunc {
		return func(ctx context.Context, m sender.Outgoing) error {
			value := string(m.Value)
			m.OnResult(func(_ sender.Receipt, err error) {
				*log = append(*log, fmt.Sprint(name, value, " ", broker.OutcomeOf(err)))
			})
			return next(ctx, m)
		}
	}
}

func TestMiddlewareChangesAMessageAndLearnsEachResultOnce(t *testing.T) {
	// It reuses its buffer, and ends its context, as soon as next has returned.
	rewrite := func(next sender.SendFunc) sender.SendFunc {
		return func(ctx context.Context, m sender.Outgoing) error {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			buffer := bytes.ToLower(m.Value)
			defer clear(buffer)
			m.Value, m.Headers = buffer, append(m.Headers, broker.Header{Key: m.Topic(), Value: buffer})
			return next(ctx, m)
		}
	}
	inEveryWay(t, func(t *testing.T, open func(sender.Config) *sender.Sender, r *recorder, send func(sender.Message) error) {
		var log []string
		s := open(sender.Config{KeyFunc: valueAsKey, Middleware: []sender.Middleware{observing("outer ", &log), rewrite, observing("inner ", &log)}})
		spare := make([]broker.Header, 1)
		expect.OK(t, send(sender.Message{Value: []byte("A"), Immutable: true, Headers: spare[:0]}))
		expect.Is(t, send(text("BAD")), errBad)
		expect.OK(t, s.Close(t.Context()))
		expect.Is(t, send(text("LATE")), broker.ErrClosed)
		expect.Equal(t, []any{r.messages, spare[0].Key}, []any{[]string{"a=a[{t a}]"}, ""})
		expect.Equal(t, log, []string{
			"inner a stored", "outer A stored", "inner bad not stored", "outer BAD not stored", "inner late not stored", "outer LATE not stored",
		})
	})
}

func TestNoMiddlewareCanDoubleOrSilentlyLoseAMessage(t *testing.T) {
	type behaviour func(context.Context, sender.Outgoing, sender.SendFunc) error
	var late sync.WaitGroup
	for name, c := range map[string]struct {
		behave behaviour
		fails  string // "" if the message is to be stored
	}{
		"refuses":    {func(context.Context, sender.Outgoing, sender.SendFunc) error { return errRefused }, "refused"},
		"skips next": {func(context.Context, sender.Outgoing, sender.SendFunc) error { return nil }, "without passing"},
		"refuses too late": {func(ctx context.Context, m sender.Outgoing, next sender.SendFunc) error {
			return errors.Join(next(ctx, m), errRefused)
		}, "refused"},
		"hides an error": {func(ctx context.Context, m sender.Outgoing, next sender.SendFunc) error {
			m.Value = []byte("refuse")
			_ = next(ctx, m)
			return nil
		}, "encode: refused"},
		"tries again": {func(ctx context.Context, m sender.Outgoing, next sender.SendFunc) error {
			first := m
			first.Value = []byte("refuse")
			_ = next(ctx, first)
			return next(ctx, m)
		}, ""},
		"sends twice": {func(ctx context.Context, m sender.Outgoing, next sender.SendFunc) error {
			return errors.Join(next(ctx, m), next(ctx, m))
		}, "twice"},
		"drops the context": {func(_ context.Context, m sender.Outgoing, next sender.SendFunc) error {
			return next(context.Background(), m)
		}, ""},
		"builds its own": {func(ctx context.Context, m sender.Outgoing, next sender.SendFunc) error {
			return next(ctx, sender.Outgoing{Message: m.Message})
		}, "a new Outgoing"},
		"gives up on a goroutine": {func(ctx context.Context, m sender.Outgoing, next sender.SendFunc) error {
			late.Add(1)
			go func() {
				defer late.Done()
				_ = next(ctx, m)
			}()
			return errRefused
		}, "refused"},
	} {
		t.Run(name, func(t *testing.T) {
			var log []string
			r := new(recorder)
			wrap := func(next sender.SendFunc) sender.SendFunc {
				return func(ctx context.Context, m sender.Outgoing) error { return c.behave(ctx, m, next) }
			}
			s := expect.Must(sender.New(r, sender.Config{Topic: "t", Encoder: upper, Middleware: []sender.Middleware{observing("", &log), wrap}}))(t)
			_, err := s.Send(t.Context(), text("a"))
			late.Wait()
			if c.fails == "" {
				expect.OK(t, err)
				expect.Equal(t, [][]string{r.messages, log}, [][]string{{"=t:A[]"}, {"a stored"}})
			} else {
				expect.Says(t, err, c.fails)
				expect.Equal(t, [][]string{r.messages, log}, [][]string{nil, {"a not stored"}})
			}
		})
	}
}

// around returns middleware that calls before and then passes the message on.
func around(before func(*sender.Outgoing) error) []sender.Middleware {
	return []sender.Middleware{func(next sender.SendFunc) sender.SendFunc {
		return func(ctx context.Context, m sender.Outgoing) error {
			if err := before(&m); err != nil {
				return err
			}
			return next(ctx, m)
		}
	}}
}

func TestANilPartIsRefusedAtOnce(t *testing.T) {
	for want, cfg := range map[string]sender.Config{
		"middleware 0 is nil":                  {Middleware: []sender.Middleware{nil}},
		"middleware 0 returned a nil SendFunc": {Middleware: []sender.Middleware{func(sender.SendFunc) sender.SendFunc { return nil }}},
		"the EncoderFunc is nil":               {Encoder: sender.EncoderFunc(nil)},
	} {
		cfg.Topic = "t"
		_, err := sender.New(new(recorder), cfg)
		expect.Says(t, err, want)
	}
}

func TestMiddlewareSeesADocumentAsItsValue(t *testing.T) {
	inEveryWay(t, func(t *testing.T, open func(sender.Config) *sender.Sender, r *recorder, send func(sender.Message) error) {
		open(sender.Config{Middleware: around(func(m *sender.Outgoing) error {
			m.OnResult(nil)
			m.Value = bytes.ReplaceAll(m.Value, []byte("4111"), []byte("hidden"))
			return nil
		})})
		expect.OK(t, send(sender.Message{Document: expect.Must(xmlquery.Parse(strings.NewReader("<Card>4111</Card>")))(t)}))
		if !strings.Contains(r.messages[0], "<Card>hidden</Card>") {
			t.Fatal("stored", r.messages[0])
		}
	})
}

func TestARefusalIsNotStoredWhateverItWraps(t *testing.T) {
	inEveryWay(t, func(t *testing.T, open func(sender.Config) *sender.Sender, _ *recorder, send func(sender.Message) error) {
		open(sender.Config{Middleware: around(func(*sender.Outgoing) error { return fmt.Errorf("audit: %w", broker.ErrOutcomeUnknown) })})
		expect.Equal(t, broker.OutcomeOf(send(text("a"))), broker.NotStored)
	})
}

func TestAnEmptyKeyFromAFunctionIsNoKey(t *testing.T) {
	s := expect.Must(sender.New(new(recorder), sender.Config{Topic: "t", KeyFunc: valueAsKey, RequireKey: true}))(t)
	_, err := s.Send(t.Context(), sender.Message{Value: []byte{}})
	expect.Is(t, err, sender.ErrNoKey)
}

func TestMiddlewareThatPanicsStillGetsItsResult(t *testing.T) {
	var results []error
	s := expect.Must(sender.New(new(recorder), sender.Config{Topic: "t", Middleware: around(func(m *sender.Outgoing) error {
		m.OnResult(func(_ sender.Receipt, err error) { results = append(results, err) })
		panic("a bug")
	})}))(t)
	defer func() {
		expect.Equal(t, []any{recover(), len(results)}, []any{"a bug", 1})
		expect.Says(t, results[0], "panicked")
	}()
	_, _ = s.Send(t.Context(), text("a"))
}

func TestAnEncoderMayReuseItsBufferInABatch(t *testing.T) {
	var buffer []byte
	r, encode := new(recorder), func(_ context.Context, _ string, value []byte) ([]byte, error) {
		buffer = append(buffer[:0], value...)
		return buffer, nil
	}
	s := expect.Must(sender.New(r, sender.Config{Topic: "t", Encoder: sender.EncoderFunc(encode)}))(t)
	expect.Must(s.SendBatch(t.Context(), []sender.Message{text("a"), text("b")}))(t)
	expect.Equal(t, r.messages, []string{"=a[]", "=b[]"})
}

func TestARefusalInABatchComesBeforeAnyIsSent(t *testing.T) {
	var log []string
	r := new(recorder)
	s := expect.Must(sender.New(r, sender.Config{Topic: "t", Encoder: upper, Middleware: []sender.Middleware{observing("", &log)}}))(t)
	results, err := s.SendBatch(t.Context(), []sender.Message{text("a"), text("refuse"), text("b")})
	expect.Is(t, err, errRefused)
	expect.Says(t, results[2].Err, "another message")
	expect.Equal(t, []any{len(r.messages), log, s.Stats()}, []any{0, []string{"a not stored", "refuse not stored"}, sender.Stats{NotStored: 3}})
}

func TestMessagesShareADestinationUntilTheBrokersCapsChange(t *testing.T) {
	r := new(recorder)
	s := expect.Must(sender.New(r, sender.Config{Topic: "t", Destination: "east"}))(t)
	for _, r.cluster = range []string{"", "", "connected"} {
		expect.OK(t, s.SendIn(t.Context(), r, text("a")))
	}
	to := r.destinations
	expect.Equal(t, []any{to[0] == to[1], to[1].Caps.Cluster, to[2].Caps.Cluster, to[2].Name}, []any{true, "", "connected", "east"})
}

func TestAPlainSendAllocatesOnlyItsEntryKeyValueAndCallback(t *testing.T) {
	s, m := expect.Must(sender.New(answering(nil), sender.Config{Topic: "t"}))(t), keyed("k", "v")
	if got := testing.AllocsPerRun(1000, func() { _ = s.SendAsync(t.Context(), m, nil) }); got > 4 {
		t.Fatalf("%v allocations", got)
	}
	expect.Equal(t, s.Stats(), sender.Stats{Stored: 1001})
}
