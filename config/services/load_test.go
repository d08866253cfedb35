package services_test

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/config"
	"github.com/waybill-go/waybill/config/services"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/xmldoc"
)

const properties = `kafka.cgrp.global.producer.bootstrap.servers=localhost:9092
kafka.cgrp.global.producer.partitioner=consistent_random
kafka.cgrp.broken.producer.bootstrap.servers=localhost:9092
kafka.cgrp.broken.producer.ack=all
xmljson.usejson.out.forflows=Listed,Overruled,NotASender
`

// load reads the text beside a file named p with the properties.
func load(t testing.TB, text, properties string) (*services.File, error) {
	dir := t.TempDir()
	expect.OK(t, os.WriteFile(filepath.Join(dir, "p"), []byte(properties), 0o600))
	expect.OK(t, os.WriteFile(filepath.Join(dir, "s"), []byte(text), 0o600))
	return services.Load(filepath.Join(dir, "s"), nil)
}

func service(t *testing.T, text, name string) *services.Service {
	t.Helper()
	return expect.Must(expect.Must(load(t, text, properties))(t).Service(name))(t)
}

const everyField = `version: 1
properties: p
x-common: &common
  topic: common
  wait: off
senders:
  Full:
    <<: *common
    topic: orders
    partition: 010
    key_xpath: /o:Order/@No
    namespaces: {o: "urn:orders"}
    require_key: Yes
    key_hash: fnv1a
    transactional: true
    transactions: {id: shop-1, concurrency: 2, timeout: 30s}
    headers:
      site: Besançon
      tag: [1.50, ""]
    format: JSON
    json:
      keep_root: true
      arrays: [Order/Note]
      objects: Order/Total
  Listed: {topic: a, key: 0001}
  Overruled: {topic: a, format: xml}
`

func TestEveryFieldInEveryEncoding(t *testing.T) {
	for _, e := range []encoding.Encoding{unicode.UTF8, unicode.UTF8BOM, charmap.Windows1252, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)} {
		full := service(t, expect.Must(e.NewEncoder().String(strings.ReplaceAll(everyField, "\n", "\r\n")))(t), "Full")
		expect.Equal(t, full.Sender, sender.Config{
			Topic: "orders", Partition: new(int32(10)), KeyXPath: "/o:Order/@No", Namespaces: map[string]string{"o": "urn:orders"},
			RequireKey: true, Hash: broker.FNV1a, Transactional: true, Destination: "Full",
			Headers: []broker.Header{{Key: "site", Value: []byte("Besançon")}, {Key: "tag", Value: []byte("1.50")}, {Key: "tag", Value: []byte{}}},
			JSON:    &xmldoc.JSONOptions{KeepRoot: true, Arrays: []string{"Order/Note"}, Objects: []string{"Order/Total"}},
		})
		expect.Equal(t, full.Transactions, sender.TxConfig{ID: "shop-1", Concurrency: 2, Timeout: 30 * time.Second})
		expect.Equal(t, full.Wait, false)
	}
}

func TestDefaultsAndListedFlows(t *testing.T) {
	listed := service(t, everyField, "Listed")
	expect.Equal(t, listed.Sender, sender.Config{Topic: "a", Key: "0001", Hash: broker.CRC32, JSON: &xmldoc.JSONOptions{}, Destination: "Listed"})
	expect.Equal(t, listed.Wait, true)
	expect.Equal(t, service(t, everyField, "Overruled").Sender.JSON, nil)
	_, err := expect.Must(load(t, everyField, properties))(t).Service("listd")
	expect.Says(t, err, `the nearest is "Listed"`)
}

func TestTheCallersPropertiesWin(t *testing.T) {
	own := filepath.Join(t.TempDir(), "own")
	expect.OK(t, os.WriteFile(own, []byte(properties), 0o600))
	_, err := services.Load("testdata/services.yaml", expect.Must(config.Load(own))(t))
	expect.Says(t, err, `services.yaml:11: unknown config group "partner"`)
}

func TestSettingsHaveSourcesAndNoSecrets(t *testing.T) {
	t.Setenv("TENANT", "s3cr3t")
	const text = `properties: p
senders:
  Listed:
    topic: a
    key_hash: murmur2
    overrides: {linger.ms: 5}
    headers: {tenant: "${TENANT}", Authorization: s3cr3t}
`
	var report strings.Builder
	for _, s := range service(t, text, "Listed").Settings {
		fmt.Fprintf(&report, "%s=%s %s %s\n", s.Key, s.Value, filepath.Base(s.Source.String()), s.Note)
	}
	for _, want := range []string{
		"wait=true default", "format=json p:5", "linger.ms=5 s:6, override", "headers.tenant=(hidden) s:7, $TENANT",
		"partitioner=consistent_random p:2 replaced by key_hash",
	} {
		if got := report.String(); !strings.Contains(got, want) || strings.Contains(got, "s3cr3t") {
			t.Errorf("want %q and no secret in:\n%s", want, got)
		}
	}
}

// wantMistakes expects a mistake on each line with a comment "#! part of the reason", and the others named.
func wantMistakes(t *testing.T, text string, others ...string) {
	t.Helper()
	want := map[string]string{}
	for i, line := range strings.Split(text, "\n") {
		if _, part, ok := strings.Cut(line, "#! "); ok {
			want[fmt.Sprint("s:", i+1)] = part
		}
	}
	for _, other := range others {
		place, part, _ := strings.Cut(other, " ")
		want[place] = part
	}
	_, err := load(t, text, properties)
	mistakes, _ := errors.AsType[config.Mistakes](err)
	for _, m := range mistakes {
		place := fmt.Sprint(filepath.Base(m.File), ":", m.Line)
		if want[place] == "" || !strings.Contains(m.Reason, want[place]) || strings.Contains(m.Reason, "s3cr3t") {
			t.Errorf("unexpected %s: %s", place, m.Reason)
		}
		delete(want, place)
	}
	if len(want) > 0 {
		t.Errorf("missing %q", want)
	}
}

func TestEveryMistakeIsReportedWithItsLine(t *testing.T) {
	wantMistakes(t, `properties: p
senders:
  A: #! has no topic
    topik: a #! the nearest is "topic"
    partition: -1 #! whole number
    key: /Order/@No #! use key_xpath
    wait: maybe #! true or false
    wait: no #! also on line 7
    format: avro #! want json
    key_hash: md5 #! murmur2
    config_group: borken #! the nearest is "broken"
    transactions: {id: a} #! needs transactional
  B:
    topic: my orders #! Kafka topic
    key_xpath: /Order[ #! XPath
    key_json_path: id #! already given by key_xpath
    config_group: broken
    overrides:
      lingerms: 5 #! the nearest is "linger.ms"
      retries: {a: b} #! want a value
    headers:
      a: {b: s3cr3t} #! want one value
      b: ${WAYBILL_NOT_SET} #! not set
      c: !s3cr3t #! in quotes
    format: json
    json:
      arrays:
        - Order/Note
        - //Line #! from the root down
  C:
    topic: #! no value
    broker: kafka://me:s3cr3t@localhost?acks=0&sasl=plain #! acks
    overrides: {acks: all} #! broker URL
    namespaces: {a: b} #! key_xpath
    json: {keep_root: true} #! needs format
  D: {topic: a, key_json_path: id, format: json} #! needs an XPath
  E: {topic: a, config_group: broken, key_json_path: $.id} #! id
  F: {topic: a, broker: "me:s3cr3t@localhost"} #! scheme://
  G: {topic: a, transactional: true, transactions: {id: a}}
  H: {topic: a, transactional: true, transactions: {id: a}, overrides: {linger.ms: 1}} #! fence
  I: {topic: a, transactional: true, transactions: {id: b}, overrides: {acks: 1}} #! acks=all
  J: {topic: a, transactional: true, transactions: {id: c}, broker: "kafka://localhost?acks=leader"} #! acks=all
  K: orders #! want lines of name
  L: {topic: a, key_xpath: /a, namespaces: {"": "urn:default"}}
  A: {topic: a} #! also on line 3
  M: {topic: a, overrides: {sasl.password=s3cr3t}} #! the nearest is "sasl.password"
  N: {topic: a, broker: "iggy://localhost/orders"} #! imported backends: [kafka]
  not-a-sender: {topic: a}
`, `p:5 "NotASender" is almost`, `p:4 the nearest is "acks"`)
}

func TestMistakesInTheFileAsAWhole(t *testing.T) {
	for _, text := range []string{
		"#! empty",
		"senders: #! no senders",
		"services: {} #! unknown field",
		"- topic: a #! want lines of name",
		"version: 2 #! reads version 1\nfuture: true",
		"senders:\n\tA: #! indent with spaces",
		"version: 1\nsenders:\u00a0 #! no-break space\n  A: {topic: a}",
		"senders:\n  A:\n    key: *s3cr3t #! no anchor",
		"x-a: &a {topic: a}\nsenders:\n  A: *a\n  B: {key: *s3cr3t} #! no anchor\n\n  C: *a",
		"senders:\n  A:\n    key: *s3cr3t\n    topic: @s3cr3t #! starts with @",
		"senders:\n  A:\n    key: 'open #! end of stream\n    topic: a\n  B: {topic: b}",
		"senders:\n  A:\n    key: a\n   topic: a #! expected key\n  B: {topic: b}",
		"senders:\n  A:\n    key: a: b #! not allowed",
		"senders:\n  A: {topic: a} #! no properties file",
		"# é " + strings.Repeat("-", 2000) + "\nproperties: p\nsenders:\n  A: {topic: a, key: caf\xe9} #! one encoding",
		"\ufeffproperties: p\nsenders:\n  A: {topic: a, key: caf\xe9} #! one encoding",
		"properties: none #! none\nsenders:\n  A: {topic: a, config_group: x, json: {keep_root: true}}",
		"senders:\n  A: {topic: a, broker: kafka://localhost}\n--- #! second YAML document\na: b",
		"senders:\n  A: &a {<<: *a, topic: a} #! part of",
	} {
		wantMistakes(t, text)
	}
}

func TestAFileThatWouldGrowWithoutBoundIsRefused(t *testing.T) {
	t.Setenv("LONG", strings.Repeat("x", 1000))
	many := func(n int, format string) string {
		var text strings.Builder
		for i := range n {
			text.WriteString(strings.NewReplacer("#", fmt.Sprint(i+1), "@", fmt.Sprint(i)).Replace(format))
		}
		return text.String()
	}
	const head, grows = "properties: p\n", "grows past 32 MiB"
	for _, c := range []struct{ text, properties, want string }{
		{"x-l: &l [" + many(1000, "a,") + "]\nx-h: &h {" + many(1000, "h#: *l,") + "}\nx-s: &s {topic: a, headers: *h}\nsenders:\n" +
			many(1000, "  S#: *s\n"), "", grows},
		{"x-0: &m0 {topic: a}\n" + many(80, "x-#: &m# {<<: [*m@, *m@]}\n") + "senders: {A: *m80}", "", grows},
		{"x-v: &v " + strings.Repeat("v", 1<<20) + "\nsenders: {A: {topic: a, overrides: {client.id: [" + many(9000, "*v,") + "]}}}", "", grows},
		{"senders: &s\n" + many(1000, "  S#: *s\n"), "", "part of"},
		{"x-v: &v ${LONG}\nsenders: {A: {topic: a, headers: {a: [" + many(9000, "*v,") + "]}}}", "", "more than 1 MiB"},
		{"senders:\n" + many(9000, "  S#: {topic: a}\n"), "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\nbootstrap.servers=a\n" +
			"sasl.username=a\nsasl.password=" + many(1000, "${LONG}"), grows},
		{"senders:\n" + many(9000, "  S#: {topik: a}\n"), "", "too many mistakes"},
	} {
		_, err := load(t, head+c.text, cmp.Or(c.properties, properties))
		expect.Says(t, err, c.want)
	}
	large := "x-s: &s {topic: a, headers: {" + many(10, "h#: v,") + "}}\nsenders:\n" + many(2000, "  S#: {<<: *s, key: k#}\n")
	expect.Equal(t, len(expect.Must(load(t, head+large, properties))(t).Names()), 2000)
}

func FuzzLoad(f *testing.F) {
	f.Add(everyField)
	f.Add(everyConsumerField)
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "location") || strings.Contains(text, "tls_") || strings.Contains(text, "properties") != strings.Contains(text, "properties: p\n") {
			t.Skip("it would read another file")
		}
		_, err := load(t, text, properties)
		mistakes, _ := errors.AsType[config.Mistakes](err)
		for _, m := range mistakes {
			if m.Line < 1 {
				t.Fatal("no line:", m)
			}
		}
	})
}
