// Package properties_test tests the schema registry's keys, in a program that links package schema.
// It leaves out schema/avro, to see the error for a format that isn't imported.
package properties_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/config"
	"github.com/waybill-go/waybill/schema"
	_ "github.com/waybill-go/waybill/schema/jsonschema"
	_ "github.com/waybill-go/waybill/schema/protobuf"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/registryserver"
)

const (
	// secret is in no error, no report and nothing that is printed.
	secret = "s3cr3t"

	jsonClass  = "io.confluent.kafka.serializers.json.KafkaJsonSchema"
	protoClass = "io.confluent.kafka.serializers.protobuf.KafkaProtobuf"
	sendsProto = "value.serializer=" + protoClass + "Serializer"
	readsProto = "value.deserializer=" + protoClass + "Deserializer"

	order = `{"no":"A-1"}`
)

var (
	orderSchema = schema.Source{Format: schema.Protobuf, Text: `syntax = "proto3"; package shop; message Order { string no = 1; }`}
	keySchema   = schema.Source{Format: schema.JSONSchema, Text: `{"type":"string"}`}
)

// A registry is a server that records the headers of its requests.
type registry struct {
	*httptest.Server
	admin *schema.Registry // goes past the record

	mu       sync.Mutex
	requests []http.Header
}

// unstartedRegistry returns one with the subjects orders-value and orders-key.
func unstartedRegistry(t *testing.T) *registry {
	behind := registryserver.Fake(t).URL()
	r := &registry{admin: expect.Must(schema.Open(schema.Config{URL: behind}))(t)}
	t.Cleanup(r.admin.Close)
	r.register(t, "orders-value", orderSchema)
	r.register(t, "orders-key", keySchema)
	proxy := httputil.NewSingleHostReverseProxy(expect.Must(url.Parse(behind))(t))
	r.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.mu.Lock()
		r.requests = append(r.requests, request.Header.Clone())
		r.mu.Unlock()
		proxy.ServeHTTP(w, request)
	}))
	t.Cleanup(r.Close)
	return r
}

func newRegistry(t *testing.T) *registry {
	r := unstartedRegistry(t)
	r.Start()
	return r
}

func (r *registry) register(t *testing.T, subject string, s schema.Source) int {
	return expect.Must(r.admin.Register(t.Context(), subject, s))(t)
}

func (r *registry) line() string { return "schema.registry.url=" + r.URL }

// takeRequests returns the headers of the requests since the last call.
func (r *registry) takeRequests() (taken []http.Header) {
	r.mu.Lock()
	defer r.mu.Unlock()
	taken, r.requests = r.requests, nil
	return taken
}

func write(t *testing.T, dir, name, text string) string {
	path := filepath.Join(dir, name)
	expect.OK(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// load reads a client's file of the lines, followed by an address.
func load(t *testing.T, lines ...string) *config.Properties {
	t.Helper()
	return expect.Must(config.Load(write(t, t.TempDir(), "client.properties", strings.Join(lines, "\n")+"\nbootstrap.servers=localhost:9092")))(t)
}

func producer(t *testing.T, lines ...string) *config.Producer {
	t.Helper()
	p := expect.Must(load(t, lines...).Producer(""))(t)
	wantNoSecret(t, p, p.Sender, p.Sender.Encoder)
	return p
}

func consumerOf(t *testing.T, lines ...string) *config.Consumer {
	t.Helper()
	c := expect.Must(load(t, lines...).Consumer(""))(t)
	wantNoSecret(t, c, c.Consumer, c.Consumer.Registry)
	return c
}

func wantNoSecret(t *testing.T, values ...any) {
	t.Helper()
	if text := fmt.Sprintf("%v %+v %#v", values, values, values); strings.Contains(text, secret) {
		t.Errorf("a secret is in %s", text)
	}
}

func encode(t *testing.T, e sender.Encoder, value string) []byte {
	t.Helper()
	return expect.Must(e.Encode(t.Context(), "orders", []byte(value)))(t)
}

// decode returns a message's key and value as a reader sees them.
func decode(t *testing.T, r broker.Registry, m broker.Message) []string {
	t.Helper()
	expect.OK(t, r.Resolve(t.Context(), &m))
	return []string{string(expect.Must(m.KeyText())(t)), string(expect.Must(m.JSON())(t))}
}

func setting(t *testing.T, settings []config.Setting, key string) config.Setting {
	t.Helper()
	i := slices.IndexFunc(settings, func(s config.Setting) bool { return s.Key == key })
	if i < 0 {
		t.Fatalf("want %s in %v", key, settings)
	}
	return settings[i]
}

// wantMistake checks that err is one mistake, which says want and no secret.
func wantMistake(t *testing.T, err error, want string) {
	t.Helper()
	if text := fmt.Sprint(err); !strings.Contains(text, want) || strings.Contains(text, "\n") || strings.Contains(text, secret) {
		t.Errorf("got %q, want %q alone", text, want)
	}
}
