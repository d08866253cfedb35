package table

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/lines"
)

// Positions reads a table in any Format, and returns for each partition the
// offset after its highest row: what to commit once the rows are processed.
// Only the columns topic, partition and offset count, in any order.
func Positions(r io.Reader) (broker.Offsets, error) {
	rows, err := LastRows(r)
	if err != nil {
		return nil, err
	}
	next := broker.Offsets{}
	for p, row := range rows {
		next[p] = row.Offset + 1
	}
	return next, nil
}

// A LastRow is a partition's row with the highest offset.
type LastRow struct {
	Offset int64
	// Time tells the row from a message that has taken its offset since. It is zero
	// unless the row has a timestamp in RFC 3339.
	Time time.Time
}

// LastRows reads a table as Positions does.
func LastRows(r io.Reader) (map[broker.Partition]LastRow, error) {
	in, p := bufio.NewReader(lines.Text(r)), positions{last: map[broker.Partition]LastRow{}}
	front, _ := in.Peek(512)
	var err error
	switch front = bytes.TrimSpace(front); {
	case len(front) == 0 || front[0] == '{':
		err = lines.Each(in, func(_ int, line []byte) error { return p.addJSON(line) })
	case bytes.HasPrefix(front, []byte(textLayout.start)):
		err = lines.Each(in, func(_ int, line []byte) error { return p.addCells(strings.Fields(string(line))) })
	default:
		err = p.addCSV(in, front)
	}
	if err != nil {
		return nil, err
	}
	return p.last, nil
}

type positions struct {
	last map[broker.Partition]LastRow

	// From the header row. width is 0 before it, and timestamp -1 without that column.
	width, topic, partition, offset, timestamp int
}

func (p *positions) add(topic, partition, offset, timestamp string) error {
	if topic == "" {
		return errors.New("the row has no topic")
	}
	id, err := wholeNumber("partition", partition, 31)
	if err != nil {
		return err
	}
	last, err := wholeNumber("offset", offset, 62)
	if err != nil {
		return err
	}
	at := broker.Partition{Topic: topic, ID: int32(id)}
	if last >= p.last[at].Offset {
		stamp, _ := time.Parse(time.RFC3339, strings.TrimSpace(timestamp)) // an editor may have rewritten it
		p.last[at] = LastRow{last, stamp}
	}
	return nil
}

// wholeNumber takes the 7.0 of a data frame, but not the 9E+15 to which a spreadsheet has rounded.
func wholeNumber(name, text string, bits int) (int64, error) {
	n, err := strconv.ParseUint(strings.TrimSuffix(strings.TrimSpace(text), ".0"), 10, bits)
	if err != nil {
		return 0, fmt.Errorf("the %s is %.24q, want a whole number in plain digits", name, text)
	}
	return int64(n), nil
}

func (p *positions) addJSON(line []byte) error {
	var row struct {
		Topic             string
		Partition, Offset json.Number
		Timestamp         json.RawMessage
	}
	if err := json.Unmarshal(line, &row); err != nil {
		return fmt.Errorf("not a row: %w", err)
	}
	return p.add(row.Topic, string(row.Partition), string(row.Offset), strings.Trim(string(row.Timestamp), `"`))
}

func (p *positions) addCells(cells []string) error {
	column := func(name string) int {
		return slices.IndexFunc(cells, func(cell string) bool { return strings.EqualFold(strings.TrimSpace(cell), name) })
	}
	switch {
	case p.width == 0:
		p.width, p.topic, p.partition, p.offset = len(cells), column("topic"), column("partition"), column("offset")
		if p.timestamp = column("timestamp"); min(p.topic, p.partition, p.offset) < 0 {
			return errors.New("want a JSON object a line, or first a header row with topic, partition and offset")
		}
		return nil
	case len(cells) < p.width:
		return fmt.Errorf("the row has %d cells, and the header %d", len(cells), p.width)
	case column("offset") == p.offset:
		return nil // joined outputs have several header rows
	}
	timestamp := ""
	if p.timestamp >= 0 {
		timestamp = cells[p.timestamp]
	}
	return p.add(strings.TrimPrefix(strings.TrimSpace(cells[p.topic]), "'"), cells[p.partition], cells[p.offset], timestamp)
}

func (p *positions) addCSV(in io.Reader, front []byte) error {
	// encoding/csv would take the whole of such a file for its header row.
	if header, _, _ := bytes.Cut(front, []byte("\n")); bytes.Contains(bytes.TrimSpace(header), []byte("\r")) {
		return errors.New("line 1 ends in a bare carriage return: save the file with LF or CRLF line ends")
	}
	reader := csv.NewReader(in)
	reader.ReuseRecord, reader.FieldsPerRecord = true, -1
	// A spreadsheet saves with its locale's separator.
	if i := bytes.IndexAny(front, ",;\t"); i >= 0 {
		reader.Comma = rune(front[i])
	}
	reader.TrimLeadingSpace = reader.Comma != '\t'
	for {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(cells, func(cell string) bool { return strings.TrimSpace(cell) != "" }) {
			continue
		}
		if err := p.addCells(cells); err != nil {
			line, _ := reader.FieldPos(0)
			return fmt.Errorf("line %d: %w", line, err)
		}
	}
}
