package schema_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/schema"
	"github.com/waybill-go/waybill/schema/internal/codec"
	"github.com/waybill-go/waybill/test/expect"
)

// These tests have a format of their own, since a real one would put its library in every user's go.sum.
// Real formats and a real registry are in test/schema and test/interop.
func TestMain(m *testing.M) {
	codec.Formats[codec.Avro] = codec.Format{Compile: func(s *codec.Source) (codec.Schema, error) {
		if s.Text == "invalid" {
			return nil, errors.New("no type")
		}
		return &verbatim{name: s.Text}, nil
	}}
	goleak.VerifyTestMain(m)
}

// verbatim stores JSON as it is.
type verbatim struct {
	codec.Type
	name string
}

func (v *verbatim) TypeAt([]byte) (codec.Type, int, error)             { return v, 0, nil }
func (v *verbatim) TypeNamed(string) (codec.Type, []byte, error)       { return v, nil, nil }
func (v *verbatim) Name() string                                       { return v.name }
func (*verbatim) AppendJSON(dst, b []byte, _ []string) ([]byte, error) { return append(dst, b...), nil }
func (*verbatim) AppendFromJSON(dst, b []byte) ([]byte, error)         { return append(dst, b...), nil }

// replies is a registry with a fixed reply for each path.
type replies map[string]string

func (all replies) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	reply, found := all[r.URL.EscapedPath()]
	if !found {
		w.WriteHeader(http.StatusNotFound)
		reply = `{"error_code":40403,"message":"Schema not found"}`
	}
	_, _ = w.Write([]byte(reply))
}

var oneSchema = replies{"/schemas/ids/7": `{"schema":"Order"}`}

func serve(t testing.TB, h http.Handler) string {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server.URL
}

func open(t testing.TB, cfg schema.Config) *schema.Registry {
	r := expect.Must(schema.Open(cfg))(t)
	t.Cleanup(r.Close)
	return r
}

func framed(id byte) *broker.Message { return &broker.Message{Value: []byte{0, 0, 0, 0, id, '1'}} }

func TestLoginsGoToTheRegistryAndNowhereElse(t *testing.T) {
	url := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user+":"+password != "shop:s3cr/et" && r.Header.Get("Authorization")+r.Header.Get("Pool") != "Bearer s3cr/etblue" {
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprintf(w, `{"message":"%s is refused"}`, r.Header.Get("Authorization"))
			return
		}
		oneSchema.ServeHTTP(w, r)
	}))
	token := func(err error) func(context.Context) (string, error) {
		return func(context.Context) (string, error) { return "s3cr/et", err }
	}
	withLogin := func(login string) string { return strings.Replace(url, "//", "//"+login+"@", 1) }
	for _, c := range []struct {
		cfg  schema.Config
		want error
	}{
		{schema.Config{URL: url, Username: "shop", Password: "s3cr/et"}, nil},
		{schema.Config{URL: withLogin("shop:s3cr%2Fet") + "/"}, nil},
		{schema.Config{URL: url, Token: token(nil), Headers: map[string]string{"Pool": "blue"}}, nil},
		{schema.Config{URL: url, Headers: map[string]string{"Authorization": "Bearer s3cr/et", "Pool": "blue"}}, nil},
		{schema.Config{URL: withLogin("other:s3cr%2Fet")}, broker.ErrAuth},
		{schema.Config{URL: url, Token: token(nil)}, broker.ErrAuth},
		{schema.Config{URL: url, Token: token(broker.ErrAuth)}, broker.ErrAuth},
		{schema.Config{URL: url, Token: token(errors.New("timed out"))}, broker.ErrUnavailable},
		{schema.Config{URL: serve(t, http.RedirectHandler(url+"/schemas/ids/7", http.StatusTemporaryRedirect)), Username: "shop", Password: "s3cr/et"}, broker.ErrUnavailable},
	} {
		r := open(t, c.cfg)
		err := r.Resolve(t.Context(), framed(7))
		if shown := fmt.Sprintf("%+v %+v %v", c.cfg, r, err); !errors.Is(err, c.want) || strings.Contains(shown, "s3cr") {
			t.Errorf("want %v, and no secret: %s", c.want, shown)
		}
	}
}

func TestATokenThatHasJustExpiredIsReplaced(t *testing.T) {
	url := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "Bearer 1" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		oneSchema.ServeHTTP(w, r)
	}))
	var tokens atomic.Int32
	token := func(context.Context) (string, error) { return fmt.Sprint(tokens.Add(1)), nil }
	expect.OK(t, open(t, schema.Config{URL: url, Token: token}).Resolve(t.Context(), framed(7)))
}

func TestWrongSettingsAreRefusedWithoutTheirSecrets(t *testing.T) {
	for _, cfg := range []schema.Config{
		{}, {URL: "localhost:8081"}, {URL: "http://a,"}, {URL: "http://shop:s3cr/et@host"}, {URL: "http://shop:1/s3cr@host"}, {URL: "http://host?token=s3cr"},
		{URL: "http://shop:s3cr@host", Username: "shop"}, {URL: "http://host", TLS: new(tls.Config)}, {URL: "http://host", Timeout: -1},
		{URL: "http://host", Password: "s3cr", Token: func(context.Context) (string, error) { return "", nil }},
	} {
		if _, err := schema.Open(cfg); err == nil || strings.Contains(err.Error(), "s3cr") {
			t.Errorf("%q: %v", cfg.URL, err)
		}
	}
}

func TestTLSChecksTheServer(t *testing.T) {
	server := httptest.NewUnstartedServer(oneSchema)
	server.Config.ErrorLog = log.New(t.Output(), "", 0)
	server.StartTLS()
	defer server.Close()
	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())
	expect.OK(t, open(t, schema.Config{URL: server.URL, TLS: &tls.Config{RootCAs: roots}}).Resolve(t.Context(), framed(7)))
	expect.Is(t, open(t, schema.Config{URL: server.URL}).Resolve(t.Context(), framed(7)), broker.ErrAuth)
}

func TestASchemaIsFetchedOnceFromTheServerThatAnswers(t *testing.T) {
	var failed, served atomic.Int32
	down := serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { failed.Add(1); w.WriteHeader(http.StatusBadGateway) }))
	up := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { served.Add(1); oneSchema.ServeHTTP(w, r) }))
	r := open(t, schema.Config{URL: down + ", " + up})
	var readers sync.WaitGroup
	for range 20 {
		readers.Go(func() { expect.OK(t, r.Resolve(t.Context(), framed(7))) })
	}
	readers.Wait()
	expect.OK(t, r.Resolve(t.Context(), framed(8)))
	expect.Equal(t, []int32{failed.Load(), served.Load()}, []int32{1, 3}) // the unknown id has the known one checked

	r.Close()
	m := framed(7)
	expect.Equal(t, testing.AllocsPerRun(10, func() { expect.OK(t, r.Resolve(t.Context(), m)) }), 0)
	expect.Is(t, r.Resolve(t.Context(), framed(9)), broker.ErrClosed)
}

func TestAHeaderCanNameTheSchema(t *testing.T) {
	r := open(t, schema.Config{URL: serve(t, replies{
		"/schemas/ids/7": `{"schema":"ByNumber"}`, "/schemas/guids/00010203-0405-0607-0809-0a0b0c0d0e0f": `{"schema":"ByGUID"}`,
	}), Keys: true})
	m := broker.Message{Key: []byte(`"A"`), Value: []byte("1"), Headers: []broker.Header{
		{Key: "__key_schema_id", Value: []byte{0, 0, 0, 0, 7}},
		{Key: "__value_schema_id", Value: []byte{1, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}},
	}}
	expect.OK(t, r.Resolve(t.Context(), &m))
	expect.Equal(t, fmt.Sprintf("%s %s %s %s", m.Schemas.Key.Name(), expect.Must(m.KeyText())(t), m.Schema().Name(), expect.Must(m.JSON())(t)), "ByNumber A ByGUID 1")
}

func TestWhatIsWrongWithASchemaFailsOnlyItsMessages(t *testing.T) {
	refers := func(subjects ...string) string {
		s := schema.Source{Text: "T"}
		for _, subject := range subjects {
			s.References = append(s.References, schema.Reference{Name: subject, Subject: subject, Version: 1})
		}
		return string(expect.Must(json.Marshal(s))(t))
	}
	all := replies{
		"/schemas/ids/2": `{"schema":"invalid"}`,
		"/schemas/ids/3": refers("a/b"), "/subjects/a%2Fb/versions/1": refers("a/b"),
		"/schemas/ids/4": refers("missing"),
		"/schemas/ids/5": refers("0"),
		"/schemas/ids/6": `{"schema":"` + strings.Repeat("x", 8<<20) + `"}`,
		"/schemas/ids/7": `{"schema":"T","schemaType":"XSD"}`,
		"/schemas/ids/8": `{"schema":"T","schemaType":"PROTOBUF"}`,
		"/schemas/ids/9": refers("250", "251"), // 2^50 ways lead to the last
	}
	for i := range 300 {
		all[fmt.Sprintf("/subjects/%d/versions/1", i)] = refers(strconv.Itoa(i+1), strconv.Itoa(i+1))
	}
	all["/subjects/300/versions/1"] = refers()
	r := open(t, schema.Config{URL: serve(t, all)})
	for id, want := range map[byte]string{1: "not registered", 2: "no type", 3: "refers to itself", 4: `version 1 of "missing"`, 5: "200 levels", 6: "over 8 MiB", 7: "XSD"} {
		m := framed(id)
		expect.OK(t, r.Resolve(t.Context(), m))
		_, err := m.JSON()
		expect.Says(t, err, want)
	}
	expect.Says(t, r.Resolve(t.Context(), framed(8)), `import _ "github.com/waybill-go/waybill/schema/protobuf"`)
	m := framed(9)
	expect.OK(t, r.Resolve(t.Context(), m))
	expect.Equal(t, string(expect.Must(m.JSON())(t)), "1")

	m.Value = []byte(`{"edited":true}`)
	_, err := m.JSON()
	expect.Says(t, err, "has been changed")
}

func TestASchemaWithRulesIsNotWrittenWith(t *testing.T) {
	const encrypting = `{"id":7,"version":1,"schema":"T","ruleSet":{"domainRules":[{"name":"encryptPII","mode":"WRITEREAD"}]}}`
	r := open(t, schema.Config{URL: serve(t, replies{"/subjects/orders-value/versions/latest": encrypting, "/schemas/ids/7": encrypting})})
	_, err := r.Encoder(schema.Subject{}).Encode(t.Context(), "orders", []byte("{}"))
	expect.Says(t, err, "encryptPII")
}

func FuzzResolve(f *testing.F) {
	f.Add([]byte{0, 0, 0, 0, 7, '1'}, []byte(nil))
	f.Add([]byte("1"), []byte{1, 2, 3})
	r := open(f, schema.Config{URL: serve(f, oneSchema), Keys: true})
	f.Fuzz(func(t *testing.T, value, header []byte) {
		m := broker.Message{Key: value, Value: value, Headers: []broker.Header{{Key: broker.ValueSchemaHeader, Value: header}}}
		expect.OK(t, r.Resolve(t.Context(), &m))
		expect.Equal(t, m.Schema() != nil, m.Framed())
		if text, err := m.JSON(); err == nil && !strings.HasSuffix(string(value), string(text)) {
			t.Errorf("%q is decoded as %q", value, text)
		}
	})
}
