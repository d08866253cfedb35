package sender_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"

	"github.com/antchfx/xmlquery"
	"go.uber.org/goleak"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/test/backends"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
	"github.com/waybill-go/waybill/xmldoc"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const keyPath = "/Order/@No"

func order(no string) sender.Message {
	return sender.Message{Value: fmt.Appendf(nil, `<Order No="%s"/>`, no)}
}

func text(value string) sender.Message { return sender.Message{Value: []byte(value)} }

// open returns a sender on a new topic, and a function that reads the topic.
func open(t *testing.T, b broker.Broker, partitions int, cfg sender.Config) (*sender.Sender, func() []broker.Message) {
	t.Helper()
	cfg.Topic = testbed.Topic(t, b, partitions)
	return testbed.Closing(t, expect.Must(sender.New(b, cfg))(t)), func() []broker.Message { return testbed.ReadAll(t, b, cfg.Topic) }
}

func TestKeys(t *testing.T) {
	t.Parallel()
	b := backends.Broker(t)
	for name, c := range map[string]struct {
		cfg  sender.Config
		m    sender.Message
		want []byte
	}{
		"none":              {sender.Config{}, order("1"), nil},
		"static stays text": {sender.Config{Key: "0001"}, order("1"), []byte("0001")},
		"XPath":             {sender.Config{KeyXPath: keyPath}, order(" 007 "), []byte("007")},
		"XPath, blank":      {sender.Config{KeyXPath: keyPath}, order(" "), nil},
		"namespaces": {
			sender.Config{KeyXPath: "/o:Order/o:ID", Namespaces: map[string]string{"o": "urn:o"}},
			text(`<a:Order xmlns:a="urn:o"><a:ID>7</a:ID></a:Order>`), []byte("7"),
		},
		"JSON path":          {sender.Config{KeyJSONPath: "order.id"}, text(`{"order":{"id":123456789012345678901}}`), []byte("123456789012345678901")},
		"JSON path, missing": {sender.Config{KeyJSONPath: "id"}, text(`{}`), nil},
		"function":           {sender.Config{KeyFunc: valueAsKey}, text("7"), []byte("7")},
		"the message's own":  {sender.Config{KeyXPath: keyPath}, sender.Message{Key: []byte("own")}, []byte("own")},
		"own and empty":      {sender.Config{Key: "k"}, sender.Message{Key: []byte{}, Value: []byte{}}, []byte{}},
	} {
		t.Run(name, func(t *testing.T) {
			s, read := open(t, b, 3, c.cfg)
			receipt := expect.Must(s.Send(expect.Context(t), c.m))(t)
			got := read()[0]
			expect.Equal(t, [][]byte{got.Key, receipt.Key, got.Value}, [][]byte{c.want, c.want, c.m.Value})
			expect.Equal(t, []any{receipt.Topic, receipt.Partition, receipt.Time.IsZero()}, []any{got.Topic, got.Partition, false})
		})
	}
}

func TestBadSettingsAreRefused(t *testing.T) {
	for want, cfg := range map[string]sender.Config{
		"no topic":           {},
		"exclude each other": {Topic: "t", Key: "k", KeyXPath: keyPath},
		"no XPath key":       {Topic: "t", Namespaces: map[string]string{"a": "b"}},
		"negative":           {Topic: "t", Partition: new(int32(-1))},
		"/Order[":            {Topic: "t", KeyXPath: "/Order["},
		"write id":           {Topic: "t", KeyJSONPath: "$.id"},
		"md5":                {Topic: "t", Hash: "md5"},
		"a key function":     {Topic: "t", KeyJSONPath: "id", KeyFunc: valueAsKey},
		"of XMLToJSON":       {Topic: "t", JSON: &xmldoc.JSONOptions{}, Encoder: expect.Must(sender.XMLToJSON(xmldoc.JSONOptions{}))(t)},
		"takes XML":          {Topic: "t", KeyJSONPath: "id", Encoder: expect.Must(sender.XMLToJSON(xmldoc.JSONOptions{}))(t)},
		"needs an XPath":     {Topic: "t", KeyJSONPath: "id", JSON: &xmldoc.JSONOptions{}},
	} {
		_, err := sender.New(nil, cfg)
		expect.Says(t, err, want)
	}
}

func TestMalformedOrKeylessDocumentsAreNotSent(t *testing.T) {
	t.Parallel()
	ctx := expect.Context(t)
	s, read := open(t, backends.Broker(t), 1, sender.Config{KeyXPath: keyPath, RequireKey: true})
	_, err := s.Send(ctx, text("<Order No='1'>\n<a></b></Order>"))
	expect.Says(t, err, "line 2")
	expect.Equal(t, broker.OutcomeOf(err), broker.NotStored)
	expect.Is(t, s.SendAsync(ctx, order(""), nil), sender.ErrNoKey)
	_, err = s.Key(order(""))
	expect.Is(t, err, sender.ErrNoKey)

	results, err := s.SendBatch(ctx, []sender.Message{order("1"), order(""), order("3")})
	expect.Says(t, err, "message 1")
	expect.Is(t, results[1].Err, sender.ErrNoKey)
	expect.Equal(t, broker.OutcomeOf(results[0].Err), broker.NotStored)

	expect.OK(t, s.Flush(ctx))
	expect.Equal(t, len(read()), 0)
	expect.Equal(t, s.Stats(), sender.Stats{NotStored: 5, UnresolvedKeys: 2})
}

func TestAPartitionWinsOverTheKeyAndHeadersAddUp(t *testing.T) {
	t.Parallel()
	static, own := broker.Header{Key: "h", Value: []byte("static")}, []broker.Header{{Key: "h", Value: []byte("own")}, {Key: "nil"}}
	s, read := open(t, backends.Broker(t), 8, sender.Config{KeyXPath: keyPath, Partition: new(int32(0)), Headers: []broker.Header{static}})
	var batch []sender.Message
	for _, no := range testbed.Numbers(0, 20) {
		batch = append(batch, order(no))
	}
	batch[19].Partition, batch[19].Headers = new(int32(5)), own
	results := expect.Must(s.SendBatch(expect.Context(t), batch))(t)
	expect.Equal(t, len(read()), 20)
	for _, m := range read() {
		partition, headers, i := int32(0), []broker.Header{static}, m.Offset
		if string(m.Key) == "19" {
			partition, headers, i = 5, append(headers, own...), 19
		}
		expect.Equal(t, []any{m.Partition, results[i].Partition, m.Headers, m.Key}, []any{partition, partition, headers, results[i].Key})
	}
}

func TestADocumentIsSentAsUTF8WithItsNamespaces(t *testing.T) {
	t.Parallel()
	latin1 := "<?xml version='1.0' encoding='ISO-8859-1'?><Orders xmlns:x='urn:x'><Order No='M\xfcller'><x:Note/></Order></Orders>"
	doc := expect.Must(xmlquery.Parse(strings.NewReader(latin1)))(t)
	s, read := open(t, backends.Broker(t), 1, sender.Config{KeyXPath: "//Order[x:Note]/@No", Namespaces: map[string]string{"x": "urn:x"}})
	expect.Must(s.SendBatch(expect.Context(t), []sender.Message{
		{Document: doc}, {Document: xmlquery.FindOne(doc, "//Order")}, {Document: doc, Value: []byte("as given")},
	}))(t)
	messages := read()
	expect.Equal(t, testbed.Values(messages), []string{
		`<Orders xmlns:x="urn:x"><Order No="Müller"><x:Note></x:Note></Order></Orders>`,
		`<Order No="Müller" xmlns:x="urn:x"><x:Note></x:Note></Order>`,
		"as given",
	})
	for _, m := range messages {
		expect.Equal(t, string(m.Key), "Müller")
	}
}

func TestADocumentKeepsItsAttributesLineBreaksAndIsSentWholeOrNotAtAll(t *testing.T) {
	t.Parallel()
	s, read := open(t, backends.Broker(t), 1, sender.Config{})
	send := func(xml string) error {
		_, err := s.Send(expect.Context(t), sender.Message{Document: expect.Must(xmlquery.Parse(strings.NewReader(xml)))(t)})
		return err
	}
	const order = `<Order Note="ring&#10;twice"></Order>`
	expect.OK(t, send(order))
	expect.Says(t, send(strings.Repeat("<a>", 257)+strings.Repeat("</a>", 257)), "deeper than 256")
	expect.Equal(t, testbed.Values(read()), []string{order})
}

func TestKeyPredictsADocumentsKey(t *testing.T) {
	t.Parallel()
	s, _ := open(t, backends.Broker(t), 1, sender.Config{KeyXPath: keyPath})
	m := sender.Message{Document: expect.Must(xmlquery.Parse(strings.NewReader(`<Order No="7&#9;A"/>`)))(t)}
	predicted, receipt := expect.Must(s.Key(m))(t), expect.Must(s.Send(expect.Context(t), m))(t)
	expect.Equal(t, []string{string(predicted), string(receipt.Key)}, []string{"7\tA", "7\tA"})
}

func TestAnEmptyDocumentIsNoTombstone(t *testing.T) {
	t.Parallel()
	s, read := open(t, backends.Broker(t), 1, sender.Config{Key: "7"})
	_, err := s.Send(expect.Context(t), sender.Message{Document: &xmlquery.Node{Type: xmlquery.DocumentNode}})
	expect.Says(t, err, "no root element")
	expect.Equal(t, len(read()), 0)
}

func TestAnElementMovedUnderAnotherDefaultNamespaceKeepsItsOwn(t *testing.T) {
	t.Parallel()
	s, _ := open(t, backends.Broker(t), 1, sender.Config{KeyXPath: "/o:Order/o:No", Namespaces: map[string]string{"o": "urn:o"}})
	parse := func(xml string) *xmlquery.Node { return expect.Must(xmlquery.Parse(strings.NewReader(xml)))(t) }
	element := xmlquery.FindOne(parse(`<Orders xmlns="urn:o"><Order><No>7</No></Order></Orders>`), "/*/*")
	xmlquery.RemoveFromTree(element)
	xmlquery.AddChild(xmlquery.FindOne(parse(`<Batch xmlns="urn:b"/>`), "/*"), element)
	expect.Equal(t, string(expect.Must(s.Send(expect.Context(t), sender.Message{Document: element}))(t).Key), "7")
}

func TestJSONOutputTakesItsKeyFromTheXML(t *testing.T) {
	t.Parallel()
	s, read := open(t, backends.Broker(t), 1, sender.Config{KeyXPath: keyPath, JSON: &xmldoc.JSONOptions{}})
	expect.Must(s.Send(expect.Context(t), order("0042")))(t)
	_, err := s.Send(expect.Context(t), sender.Message{Key: []byte("k"), Value: []byte("<a>")})
	expect.Says(t, err, "convert to JSON")
	want := expect.Must(expect.Must(xmldoc.NewConverter(xmldoc.JSONOptions{}))(t).Convert(order("0042").Value))(t)
	got := read()
	expect.Equal(t, []any{len(got), string(got[0].Key), got[0].Value}, []any{1, "0042", want})
}

func TestTheDebugLogHasExpressionKeyAndPartitionButNoPayload(t *testing.T) {
	t.Parallel()
	var log bytes.Buffer
	logger := slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	s, _ := open(t, backends.Broker(t), 4, sender.Config{KeyXPath: keyPath, Logger: logger})
	receipt := expect.Must(s.Send(expect.Context(t), text(`<Order No="Y7" Card="4111"/>`)))(t)
	expect.Must(s.Send(expect.Context(t), text(`<Order/>`)))(t)
	for _, want := range []string{fmt.Sprintf(`expression=/Order/@No key="Y7" partition=%d`, receipt.Partition), "found nothing"} {
		if !strings.Contains(log.String(), want) || strings.Contains(log.String(), "Card") {
			t.Fatalf("want %s, and no payload, in:\n%s", want, &log)
		}
	}
}

func TestEachOfManyGoroutinesGetsItsOwnKeyAndOrder(t *testing.T) {
	t.Parallel()
	ctx := expect.Context(t)
	s, read := open(t, backends.Broker(t), 4, sender.Config{KeyXPath: keyPath, MaxQueuedMessages: 64})
	var senders sync.WaitGroup
	for g := range 32 {
		senders.Go(func() {
			var buffer []byte // reused as soon as each call returns
			for i := range 100 {
				buffer = fmt.Appendf(buffer[:0], `<Order No="%d">%d</Order>`, g, i)
				m, err := sender.Message{Value: buffer, Headers: []broker.Header{{Key: "copy", Value: buffer}}}, error(nil)
				if i%25 == 0 {
					_, err = s.Send(ctx, m)
				} else {
					err = s.SendAsync(ctx, m, nil)
				}
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	senders.Wait()
	expect.OK(t, s.Close(ctx))
	expect.Equal(t, s.Stats(), sender.Stats{Stored: 3200})

	seen := map[string]int{}
	for _, m := range read() {
		want := fmt.Sprintf(`<Order No="%s">%d</Order>`, m.Key, seen[string(m.Key)])
		expect.Equal(t, []string{string(m.Value), string(m.Headers[0].Value)}, []string{want, want})
		seen[string(m.Key)]++
	}
	expect.Equal(t, len(seen), 32)
}

// holding keeps each message, and never answers.
type holding struct {
	broker.Broker
	messages []*broker.Message
}

func (*holding) Caps() broker.Caps { return broker.Caps{Guards: true} }

func (h *holding) Produce(m *broker.Message, _ broker.Route, _ func(error)) {
	h.messages = append(h.messages, m)
}

func TestOnlyAnImmutableValueIsSharedWithTheCaller(t *testing.T) {
	b, buffer := new(holding), []byte("old")
	s := expect.Must(sender.New(b, sender.Config{Topic: "t"}))(t)
	for _, immutable := range []bool{false, true} {
		m := sender.Message{Key: buffer, Value: buffer, Headers: []broker.Header{{Key: "h", Value: buffer}}, Immutable: immutable}
		expect.OK(t, s.SendAsync(expect.Context(t), m, nil))
	}
	copy(buffer, "new")
	for i, want := range []string{"old old old", "old new old"} {
		m := b.messages[i]
		expect.Equal(t, fmt.Sprintf("%s %s %s", m.Key, m.Value, m.Headers[0].Value), want)
	}
}
