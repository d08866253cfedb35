package interop

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/schema"
	_ "github.com/waybill-go/waybill/schema/avro"
	_ "github.com/waybill-go/waybill/schema/jsonschema"
	_ "github.com/waybill-go/waybill/schema/protobuf"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/registryserver"
	"github.com/waybill-go/waybill/test/testbed"
)

// A fixture is a test's own topic. Its name takes the place of SHOP in schemas and values,
// so that subjects which are named after records and files are the test's own too.
type fixture struct {
	*testing.T
	topic    string
	broker   broker.Broker
	registry *schema.Registry
	admin    *sr.Client
}

func newFixture(t *testing.T, partitions int) *fixture {
	t.Helper()
	kafkaURL, registryURL := expect.Env(t, testbed.KafkaEnv), expect.Env(t, registryserver.Env)
	startPeer(t, kafkaURL, registryURL)
	t.Parallel()
	f := &fixture{T: t, broker: testbed.Open(t, kafkaURL), admin: expect.Must(sr.NewClient(sr.URLs(registryURL)))(t)}
	f.topic = testbed.Topic(t, f.broker, partitions)
	f.registry = expect.Must(schema.Open(schema.Config{URL: registryURL, Keys: true}))(t)
	t.Cleanup(f.registry.Close)
	return f
}

// own returns p with the test's name for SHOP.
func (f *fixture) own(p part) *part {
	own := strings.NewReplacer("SHOP", f.topic).Replace
	files := make([]file, len(p.Files))
	for i, one := range p.Files {
		files[i] = file{own(one.Name), own(one.Text)}
	}
	return &part{p.Format, files, own(p.Record), p.Strategy, own(p.Python), own(p.Text)}
}

// register has Waybill register p's schema, after those that it refers to.
func (f *fixture) register(subject string, p *part) (err error) {
	var references []schema.Reference
	for i, one := range p.Files {
		if i == len(p.Files)-1 {
			one.Name = subject
		}
		if _, err := f.registry.Register(expect.Context(f), one.Name, schema.Source{Format: p.Format, Text: one.Text, References: references}); err != nil {
			return err
		}
		references = []schema.Reference{{Name: one.Name, Subject: one.Name, Version: 1}}
	}
	return nil
}

// sender returns one that encodes values by the subject, and keys by theirs if there is one.
func (f *fixture) sender(value schema.Subject, key ...schema.Subject) *sender.Sender {
	cfg := sender.Config{Topic: f.topic, Encoder: f.registry.Encoder(value)}
	if len(key) > 0 {
		cfg.KeyEncoder = f.registry.KeyEncoder(key[0])
	}
	return testbed.Closing(f, expect.Must(sender.New(f.broker, cfg))(f))
}

func (f *fixture) send(s *sender.Sender, m sender.Message) place {
	f.Helper()
	receipt := expect.Must(s.Send(expect.Context(f), m))(f)
	return place{receipt.Partition, receipt.Offset}
}

// read returns the message that a consumer finds there, once it has checked its value.
func (f *fixture) read(at place, value *part) *broker.Message {
	f.Helper()
	ctx := expect.Context(f)
	c := testbed.Closing(f, expect.Must(consumer.Open(ctx, f.broker, consumer.Config{
		Topics: []string{f.topic}, Partition: &at.Partition, From: consumer.FromOffset(at.Offset), Registry: f.registry,
	}))(f))
	for {
		if messages := expect.Must(c.Poll(ctx))(f).Messages; len(messages) > 0 {
			expect.Equal(f, string(expect.Must(messages[0].JSON())(f)), value.Text)
			return &messages[0]
		}
	}
}

// pythonWrites has Python register the schemas, and store a message. key may be nil.
func (f *fixture) pythonWrites(key, value *part) place {
	f.Helper()
	return askPeer(f.T, request{Do: "produce", Topic: f.topic, Key: key, Value: value})
}

// pythonReads ends the test unless Python finds that message there, with the parts' schemas for its own.
func (f *fixture) pythonReads(at place, key, value *part) {
	f.Helper()
	askPeer(f.T, request{Do: "expect", Topic: f.topic, Key: key, Value: value, place: at})
}

// fromTestdata returns a file for each pair of a name and a path.
func fromTestdata(pairs ...string) (files []file) {
	for i := 0; i < len(pairs); i += 2 {
		text, err := testdata.ReadFile("testdata/" + pairs[i+1])
		if err != nil {
			panic(err)
		}
		files = append(files, file{pairs[i], string(text)})
	}
	return files
}
