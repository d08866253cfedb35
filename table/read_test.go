package table_test

import (
	"encoding/csv"
	"encoding/json"
	"io"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"
	"time"
	"unicode/utf8"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/table"
	"github.com/waybill-go/waybill/test/expect"
)

func readRows(r io.Reader) (rows []broker.Message, lines []int, err error) {
	err = table.ReadJSONL(r, func(line int, m broker.Message) error {
		rows, lines = append(rows, m), append(lines, line)
		return nil
	})
	return rows, lines, err
}

func TestRowsInAnyLayout(t *testing.T) {
	const a, b = `{"value":"a"}`, `{"Value":"b"}`
	for text, wantLines := range map[string][]int{
		"[\n  " + a + ",\n  " + b + "\n]\n":        {2, 3},
		"[" + a + "," + b + "]":                    {1, 1},
		"[]\r[" + a + "]\r\n[" + b + "]":           {2, 3},
		a + b:                                      {1, 1},
		"{\r\n  \"value\": \"a\"\r\n}\r\n\r\n" + b: {1, 5},
	} {
		for _, r := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
			rows, lines, err := readRows(r)
			expect.OK(t, err)
			expect.Equal(t, lines, wantLines)
			expect.Equal(t, string(rows[0].Value)+string(rows[1].Value), "ab")
		}
	}
	for text, want := range map[string]string{
		"[\n" + a + "\n":                        "line 2: not JSON: the text ends early",
		"[" + a + `,{"key":1}]`:                 "line 1, row 2 of that line: no value",
		a + "\n" + `{"value":"b"` + "\n" + a:    "line 2: not JSON",
		`["a"]`:                                 "want a JSON object",
		`{"value":"a","timestamp":1772366400}`:  "milliseconds",
		`{"value":"a","headers":["a=1","b=2"]}`: "header: want",
		`{"value":"a","headers":["a"]}`:         "header: want",
		`{"payload":"a"}`:                       "no value",
	} {
		_, _, err := readRows(strings.NewReader(text))
		expect.Says(t, err, want)
	}
}

func TestHeadersInAnyShape(t *testing.T) {
	for _, headers := range []string{
		`{"source":"shop","try":2,"source":null}`,
		`[{"name":"source","value":"shop"},{"key":"try","value":2},{"key":"source","value":null}]`,
		`[["source","shop"],["try","2"],["source",null]]`,
		`["source","shop","try","2","source",null]`,
	} {
		rows, _, err := readRows(strings.NewReader(`{"value":"","headers":` + headers + `}`))
		expect.OK(t, err)
		expect.Equal(t, rows[0].Headers, []broker.Header{{Key: "source", Value: []byte("shop")}, {Key: "try", Value: []byte("2")}, {Key: "source"}})
	}
}

func TestARowOfKcat(t *testing.T) {
	const row = `{"topic":"t","partition":1,"offset":4,"tstype":"create","ts":1772366400005,"broker":1,"key":"k","payload":"v"}`
	rows, _, err := readRows(strings.NewReader(row))
	expect.OK(t, err)
	expect.Equal(t, rows, []broker.Message{{Topic: "t", Partition: 1, Offset: 4, Time: noon, Key: []byte("k"), Value: []byte("v")}})
	expect.Equal(t, expect.Must(table.LastRows(strings.NewReader(row)))(t), map[broker.Partition]table.LastRow{{Topic: "t", ID: 1}: {Offset: 4, Time: noon}})
}

func TestOnlyANegativeNumberStandsForNoOffset(t *testing.T) {
	rows, _, err := readRows(strings.NewReader(`{"offset":-1001,"value":"v"}`))
	expect.OK(t, err)
	expect.Equal(t, rows[0].Offset, table.Absent)
	_, _, err = readRows(strings.NewReader(`{"offset":"-x","value":"v"}`))
	expect.Says(t, err, "the offset")
}

func TestTimesAsOtherProgramsWriteThem(t *testing.T) {
	for _, stamp := range []string{"2026-03-01 12:00:00.005000+00:00", "2026-03-01T13:00:00.005+0100", "2026-03-01 13:00:00.005+01", "1772366400005"} {
		last := expect.Must(table.LastRows(strings.NewReader("topic,partition,offset,timestamp\nt,0,1," + stamp)))(t)
		expect.Equal(t, last[broker.Partition{Topic: "t"}].Time.UTC(), noon)
	}
}

func TestARowOnAPipeIsUsedAtOnce(t *testing.T) {
	r, w := io.Pipe()
	defer w.Close()
	ended := expect.Go(func() error { return table.ReadJSONL(r, func(int, broker.Message) error { return io.ErrShortWrite }) })
	expect.Must(io.WriteString(w, `{"value":1}`+"\n"))(t)
	expect.Is(t, expect.Receive(t, ended), io.ErrShortWrite)
}

func TestPositionsHoweverTheFileWasSaved(t *testing.T) {
	for _, text := range []string{
		"sep=;\r\ntopic;partition;offset\r\norders;1;9\r\n",
		"\"sep=^\"\ntopic^partition^offset\norders^1^9",
		"topic|partition|offset\norders|1|9",
		"topic,partition,offset,value\rorders,1,9,\"a\rorders,1,99,\"\r",
		"[Done] 5\" orders, by topic; March\n\n,,\ntopic;partition;offset\norders;1;9\n",
		"\"Two\nlines\",,\n\"a, note\";topic;partition;offset\n5\" pipe;orders;1;9\n",
		"Export\n" + render(table.Text, []broker.Message{{Topic: "orders", Partition: 1, Offset: 9, Value: []byte(strings.Repeat("a,topic,partition,offset, ", 20_000))}}),
		"[\n{\"topic\": \"orders\",\n\"partition\": 1, \"offset\": 9},\n{\"topic\": \"orders\", \"partition\": 1, \"offset\": 7}]",
	} {
		expect.Equal(t, expect.Must(table.Positions(strings.NewReader(text)))(t), broker.Offsets{{Topic: "orders", ID: 1}: 10})
	}
	for text, want := range map[string]string{
		"Title\r\rtopic,partition,offset\rt,1,9\rt,1,x\r":         "line 5: the offset",
		"topic,partition,offset,v\nt,1,9,\"a\nt,1,10,b\n":         "line 2: a quoted cell isn't closed",
		"topic,partition,offset\npartition,topic,offset\n1,2,3\n": "line 2",
		"t\x00o\x00p\x00":                         "UTF-16",
		`[{"topic":"t","partition":1,"offset":9}`: "ends early",
	} {
		_, err := table.Positions(strings.NewReader(text))
		expect.Says(t, err, want)
	}
}

// A repeater is an endless text.
type repeater struct {
	block string
	at    int
}

func (r *repeater) Read(p []byte) (int, error) {
	n := copy(p, r.block[r.at:])
	r.at = (r.at + n) % len(r.block)
	return n, nil
}

func endless(start, unit string) io.Reader {
	return io.MultiReader(strings.NewReader(start), &repeater{block: strings.Repeat(unit, 4096)})
}

func TestHugeRowsTakeLittleMemory(t *testing.T) {
	const header = "topic,partition,offset,value\n"
	positions := func(r io.Reader) error { _, err := table.Positions(r); return err }
	rows := func(r io.Reader) error { _, _, err := readRows(r); return err }
	for _, c := range []struct {
		read              func(io.Reader) error
		start, unit, says string
	}{
		{positions, "", "\x00", "zero byte"},
		{positions, "", ",", "header row"},
		{positions, "", "a", "header row"},
		{positions, header, ",", "more than 16384 cells"},
		{positions, header, "\x00", "zero byte"},
		{positions, `{"topic":"`, "a", "topic is longer than 8 MiB"},
		{positions, `{"value":"`, "a", "row is longer than 128 MiB"},
		{rows, "", "\x00", "want a JSON object"},
		{rows, `{"value":`, "[", "not JSON"},
		{rows, `{"headers":[`, `{"key":"","value":""},`, "at most 100000"},
		{rows, `{"headers":{`, `"":0,`, "at most 100000"},
		{rows, `{"headers":{"a":"`, "a", "longer than 8 MiB"},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		expect.Says(t, c.read(endless(c.start, c.unit)), c.says)
		runtime.ReadMemStats(&after)
		if after.TotalAlloc-before.TotalAlloc > 80<<20 {
			t.Errorf("%q and %q without end took %d MiB", c.start, c.unit, (after.TotalAlloc-before.TotalAlloc)>>20)
		}
	}
}

// FuzzReadJSONL checks values against encoding/json, wherever the reads happen to end.
func FuzzReadJSONL(f *testing.F) {
	for _, value := range []string{`"a\u00e9\ud83d\ude00\n"`, `-1.5e+10`, "{\"a\":\r\n[true,null]}", `null`, `01`} {
		f.Add(value, uint8(3))
	}
	f.Fuzz(func(t *testing.T, value string, cut uint8) {
		text := `{"value":` + value + `}`
		at := int(cut) % len(text)
		rows, _, err := readRows(io.MultiReader(strings.NewReader(text[:at]), iotest.HalfReader(strings.NewReader(text[at:]))))
		if !json.Valid([]byte(value)) || !utf8.ValidString(value) {
			if err == nil && len(rows) == 1 && !json.Valid([]byte(text)) {
				t.Fatalf("read %q", rows[0].Value)
			}
			return
		}
		expect.OK(t, err)
		want := strings.Trim(value, " \t\r\n")
		if want[0] == '"' {
			expect.OK(t, json.Unmarshal([]byte(value), &want))
		} else if want == "null" {
			want = ""
		}
		expect.Equal(t, string(rows[0].Value), want)
	})
}

// FuzzCSV checks that no cell that encoding/csv writes can move a position.
func FuzzCSV(f *testing.F) {
	f.Add(" \"a\",\r\n", "\"\nt,0,99,\"", uint8(0))
	f.Fuzz(func(t *testing.T, before, after string, style uint8) {
		if strings.Contains(before+after, "\x00") {
			return
		}
		var text strings.Builder
		w := csv.NewWriter(&text)
		w.Comma, w.UseCRLF = rune(",;\t|"[style%4]), style&4 != 0
		expect.OK(t, w.WriteAll([][]string{
			{"before", "topic", "partition", "offset", "timestamp", "after"},
			{before, "t", "0", strconv.Itoa(int(style)), noon.Format(time.RFC3339Nano), after},
		}))
		last := expect.Must(table.LastRows(strings.NewReader(text.String())))(t)
		expect.Equal(t, last, map[broker.Partition]table.LastRow{{Topic: "t"}: {Offset: int64(style), Time: noon}})
	})
}
