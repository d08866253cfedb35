package table_test

import (
	"bytes"
	"encoding/base64"
	"encoding/csv"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode"

	"pgregory.net/rapid"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/table"
	"github.com/waybill-go/waybill/test/expect"
)

var (
	noon    = time.Date(2026, 3, 1, 12, 0, 0, 5e6, time.UTC)
	formats = []table.Format{table.JSONL, table.CSV, table.Text}
	sample  = []broker.Message{
		{Topic: "orders", Offset: 4, Time: noon, Key: []byte("=1+1"), Value: []byte("<a b=\"1\">\n</a>"), Headers: []broker.Header{{Key: "h", Value: []byte("v")}, {Key: "h"}}},
		{Topic: "orders", Partition: 1, Offset: 7, Time: noon, Value: []byte{0xff, 0}},
		{Topic: "orders", Partition: 1, Offset: 9, Time: noon, Key: []byte{}, Value: []byte("\x1b[2J\u009b")},
	}
)

func render(format table.Format, messages []broker.Message) string {
	var out bytes.Buffer
	w, _ := table.NewWriter(&out, format)
	_ = w.Write(messages)
	return out.String()
}

func TestFormats(t *testing.T) {
	expect.Equal(t, render(table.JSONL, sample), `{"topic":"orders","partition":0,"offset":4,"timestamp":"2026-03-01T12:00:00.005000Z","key":"=1+1","headers":[{"key":"h","value":"v"},{"key":"h","value":null}],"value":"<a b=\"1\">\n</a>"}
{"topic":"orders","partition":1,"offset":7,"timestamp":"2026-03-01T12:00:00.005000Z","key":null,"headers":[],"value_base64":"/wA="}
{"topic":"orders","partition":1,"offset":9,"timestamp":"2026-03-01T12:00:00.005000Z","key":"","headers":[],"value":"\u001b[2J\u009b"}
`)
	expect.Equal(t, render(table.CSV, sample), `topic,partition,offset,timestamp,key,headers,value
"orders",0,4,2026-03-01T12:00:00.005000Z,"'=1+1","[{""key"":""h"",""value"":""v""},{""key"":""h"",""value"":null}]","<a b=""1"">
</a>"
"orders",1,7,2026-03-01T12:00:00.005000Z,,"[]","base64:/wA="
"orders",1,9,2026-03-01T12:00:00.005000Z,"","[]","base64:G1sySsKb"
`)
	expect.Equal(t, render(table.Text, sample), `TOPIC            PARTITION    OFFSET  TIMESTAMP                    KEY          HEADERS          VALUE
orders                   0         4  2026-03-01T12:00:00.005000Z  =1+1         h=v,h=-          "<a b=\"1\">\n</a>"
orders                   1         7  2026-03-01T12:00:00.005000Z  -            -                "\xff\x00"
orders                   1         9  2026-03-01T12:00:00.005000Z  ""           -                "\x1b[2J\u009b"
`)
}

var anyBytes = rapid.OneOf(
	rapid.Just([]byte(nil)),
	rapid.Map(rapid.SliceOf(rapid.Byte()), func(b []byte) []byte { return append([]byte{}, b...) }),
	rapid.Map(rapid.StringMatching(`(base64:|[ \t]?[-=+@'＝])?[a",;\n é\x{85}]*`), func(s string) []byte { return []byte(s) }),
)

func TestAnyMessageSurvivesAndNoCellRuns(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := broker.Message{Topic: "t", Offset: rapid.Int64Range(0, 1<<60).Draw(t, "offset"), Time: noon, Key: anyBytes.Draw(t, "key"), Value: anyBytes.Draw(t, "value")}
		for range rapid.IntRange(0, 3).Draw(t, "headers") {
			m.Headers = append(m.Headers, broker.Header{Key: string(anyBytes.Draw(t, "name")), Value: anyBytes.Draw(t, "header")})
		}
		var back broker.Message
		err := table.ReadJSONL(strings.NewReader(render(table.JSONL, []broker.Message{m})), func(_ int, m broker.Message) error { back = m; return nil })
		if err != nil || !reflect.DeepEqual(back, m) {
			t.Fatalf("read back %#v, %v", back, err)
		}

		rows, err := csv.NewReader(strings.NewReader(render(table.CSV, []broker.Message{m}))).ReadAll()
		if err != nil || len(rows) != 2 {
			t.Fatal(rows, err)
		}
		cell := rows[1][6]
		value := []byte(strings.TrimPrefix(cell, "'"))
		if encoded, binary := strings.CutPrefix(cell, "base64:"); binary {
			value, _ = base64.StdEncoding.DecodeString(encoded)
		} else {
			m.Value = bytes.ReplaceAll(m.Value, []byte("\r\n"), []byte("\n")) // as encoding/csv reads it
		}
		if !bytes.Equal(value, m.Value) || strings.IndexAny(strings.TrimSpace(cell), "=+-@＝") == 0 {
			t.Fatalf("the cell is %q", cell)
		}

		for _, format := range formats {
			text := render(format, []broker.Message{m})
			next, err := table.Positions(strings.NewReader(text))
			obeyed := func(r rune) bool { return unicode.IsControl(r) && !strings.ContainsRune("\t\r\n\x7f", r) }
			if err != nil || next[broker.Partition{Topic: "t"}] != m.Offset+1 || strings.ContainsFunc(text, obeyed) {
				t.Fatalf("%q gives %v, %v", text, next, err)
			}
		}
	})
}

func TestReadJSONL(t *testing.T) {
	var got []broker.Message
	collect := func(_ int, m broker.Message) error { got = append(got, m); return nil }
	expect.OK(t, table.ReadJSONL(strings.NewReader("\uFEFF{\"value\":\"a\"}\r\n\r\n{\"key\":100000000000000000001,\"value\":{\"a\": 1}}"), collect))
	expect.Equal(t, got, []broker.Message{
		{Value: []byte("a"), Partition: table.Absent, Offset: table.Absent},
		{Key: []byte("100000000000000000001"), Value: []byte(`{"a": 1}`), Partition: table.Absent, Offset: table.Absent},
	})
	for line, want := range map[string]string{
		`{"key":"a"}`:                           "no value",
		`{"value":"a","heders":[]}`:             "heders",
		`{"value":"a","value_base64":"YQ=="}`:   "both",
		`{"value":"a"},"key":"b"}`:              "text follows",
		"{\"value\":\"M\xfcller\"}":             "not UTF-8",
		`{"value":"a","partition":-1}`:          "partition",
		`{"value":"a","headers":[{"value":1}]}`: "header: no key",
	} {
		err := table.ReadJSONL(strings.NewReader("\n"+line), collect)
		expect.Says(t, err, "line 2")
		expect.Says(t, err, want)
	}
}

func TestPositionsOfAFileThatASpreadsheetSaved(t *testing.T) {
	saved := "\uFEFFtopic;partition;offset;timestamp;key;headers;value\r\norders;1;9;t;;[];\"a\r\nb\"\r\n;;;;;;\r\norders;1;7;t;;[];c\r\n"
	expect.Equal(t, expect.Must(table.Positions(strings.NewReader(saved)))(t), broker.Offsets{{Topic: "orders", ID: 1}: 10})
	for _, bad := range []string{
		strings.Replace(saved, ";9;", ";9E+15;", 1), strings.Replace(saved, "offset", "place", 1),
		"orders,1,9,t,,[],a\n", saved + "orders;1;10", `{"value":"a"}`,
	} {
		_, err := table.Positions(strings.NewReader(bad))
		expect.Says(t, err, "line ")
	}
}

func TestPositionsNeedOnlyTheirOwnColumns(t *testing.T) {
	for _, text := range []string{
		"status, Offset , topic, partition\ndone, 9.0, \"orders\", 1\nstatus,offset,topic,partition\n",
		"key\ttopic\tpartition\toffset\n\torders\t1\t9\n",
		`{"topic":"orders","partition":"1","offset":9,"timestamp":"today","status":"done"}`,
		render(table.Text, []broker.Message{{Topic: "orders", Partition: 1, Offset: 9, Value: []byte(" ")}}),
	} {
		expect.Equal(t, expect.Must(table.Positions(strings.NewReader(text)))(t), broker.Offsets{{Topic: "orders", ID: 1}: 10})
	}
}

func FuzzPositions(f *testing.F) {
	for _, format := range formats {
		f.Add(render(format, sample))
	}
	f.Fuzz(func(t *testing.T, text string) {
		next, _ := table.Positions(strings.NewReader(text))
		for p, offset := range next {
			if p.Topic == "" || p.ID < 0 || offset < 0 {
				t.Fatalf("%v is at %d", p, offset)
			}
		}
	})
}

func appendTo(t *testing.T, path string, format table.Format, messages []broker.Message) {
	t.Helper()
	f := expect.Must(table.OpenFile(path, format))(t)
	expect.OK(t, f.Write(messages))
	expect.OK(t, f.Close())
}

// Whatever byte a crash stops at, the next run leaves whole rows under one header.
func TestAFileIsAppendedToAndMendedAfterACrash(t *testing.T) {
	for _, format := range formats {
		dir, whole := t.TempDir(), render(format, sample[:1])
		path := filepath.Join(dir, "out")
		for size := 0; size <= len(whole); size += 1 + min(4, len(whole)-size)/4*2 {
			expect.OK(t, os.WriteFile(path, []byte(whole[:size]), 0o600))
			expect.OK(t, os.WriteFile(filepath.Join(dir, ".out.open"), nil, 0o600))
			appendTo(t, path, format, sample[1:])
			want := render(format, sample[1:])
			if size == len(whole) {
				want = render(format, sample)
			}
			expect.Equal(t, string(expect.Must(os.ReadFile(path))(t)), want)
		}
		if torn := expect.Must(os.ReadFile(path + ".torn"))(t); !bytes.Contains(torn, []byte("=1+1")) {
			t.Fatalf("the cut-off rows weren't kept: %s", torn)
		}

		// Without a crash, a last row without its line feed is an editor's doing.
		expect.OK(t, os.WriteFile(path, []byte(strings.TrimSpace(whole)), 0o600))
		appendTo(t, path, format, sample[1:])
		expect.Equal(t, string(expect.Must(os.ReadFile(path))(t)), render(format, sample))

		expect.OK(t, os.WriteFile(path, []byte("\uFEFF"), 0o600))
		appendTo(t, path, format, sample)
		expect.Equal(t, string(expect.Must(os.ReadFile(path))(t)), "\uFEFF"+render(format, sample))
	}
}

func TestAFileRefusesAnotherFormatAndASecondWriter(t *testing.T) {
	path := filepath.Join(t.TempDir(), "out")
	appendTo(t, path, table.CSV, sample)
	_, err := table.OpenFile(path, table.JSONL)
	expect.Says(t, err, "can't append jsonl")
	latin1 := strings.Replace(render(table.CSV, sample), "orders", "M\xfcller", 1)
	expect.OK(t, os.WriteFile(path+"1", []byte(latin1), 0o600))
	_, err = table.OpenFile(path+"1", table.CSV)
	expect.Says(t, err, "isn't UTF-8")
	_, err = table.OpenFile(t.TempDir(), table.JSONL)
	expect.Says(t, err, "not a regular file")
	_, err = table.OpenFile(filepath.Join(t.TempDir(), "missing", "out"), table.JSONL)
	expect.Is(t, err, os.ErrNotExist)

	f := expect.Must(table.OpenFile(path, table.CSV))(t)
	defer f.Close()
	_, err = table.OpenFile(path, table.CSV)
	expect.Says(t, err, "another export")
}

func TestTimesHaveOneWidthAndLoseNothing(t *testing.T) {
	var messages []broker.Message
	for _, micros := range []int64{1_000_000, 1_000_001, 1_500_000, 1_550_000} {
		messages = append(messages, broker.Message{Topic: "t", Time: time.UnixMicro(micros).UTC()})
	}
	for _, format := range []table.Format{table.JSONL, table.CSV, table.Text} {
		times := regexp.MustCompile(`:01[.Z][\dZ]*`).FindAllString(render(format, messages), -1)
		expect.Equal(t, times, []string{":01.000000Z", ":01.000001Z", ":01.500000Z", ":01.550000Z"})
	}
	var times []int64
	const narrow = `{"timestamp":"1970-01-01T00:00:02Z","value":""}` + "\n" + `{"timestamp":"1970-01-01T00:00:02.5Z","value":""}`
	expect.OK(t, table.ReadJSONL(strings.NewReader(render(table.JSONL, messages)+narrow), func(_ int, m broker.Message) error {
		times = append(times, m.Time.UnixMicro())
		return nil
	}))
	expect.Equal(t, times, []int64{1_000_000, 1_000_001, 1_500_000, 1_550_000, 2_000_000, 2_500_000})
}
