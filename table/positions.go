package table

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/lines"
)

// Positions reads a table in any Format, and returns for each partition the
// offset after its highest row: what to commit once the rows are processed.
// Only the columns topic, partition and offset count, in any order. Lines above
// the header row, such as a title, are passed over.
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
	// Time is the row's timestamp, which shows whether another message has that offset by now.
	// It is zero unless the row has a timestamp with a zone, or in milliseconds.
	Time time.Time
}

// LastRows reads a table as Positions does.
func LastRows(r io.Reader) (map[broker.Partition]LastRow, error) {
	in := bufio.NewReaderSize(lines.Text(r), maxHeadBytes)
	head, err := in.Peek(maxHeadBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	last := lastRows{}
	if jsonStart.Match(head) {
		err = eachJSONRow(in, last.addJSON)
	} else {
		err = last.addTable(in, head)
	}
	if err != nil {
		return nil, err
	}
	return last, nil
}

// jsonStart matches the start of JSON rows, and text that is blank. A title may start with a bracket too.
var jsonStart = regexp.MustCompile(`^\s*(\{|\[\s*[{\]]|\[?\s*$)`)

const (
	maxPartitions = 100_000
	maxTopic      = 255 // bytes, on any broker
)

// lastRows collects each partition's row with the highest offset.
type lastRows map[broker.Partition]LastRow

func (p lastRows) add(topic, partition, offset, timestamp string) error {
	if topic == "" {
		return errors.New("the row has no topic")
	}
	if len(topic) > maxTopic {
		return fmt.Errorf("the topic is longer than %d bytes", maxTopic)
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
	if last >= p[at].Offset {
		stamp, _ := parseTime(strings.TrimSpace(timestamp)) // an editor may have rewritten it
		p[at] = LastRow{last, stamp}
	}
	if len(p) > maxPartitions {
		return fmt.Errorf("the rows are of more than %d partitions", maxPartitions)
	}
	return nil
}

// wholeNumber parses a partition or an offset. It accepts 7.0, as pandas writes it, and refuses 9E+15,
// where a spreadsheet has rounded.
func wholeNumber(name, text string, bits int) (int64, error) {
	n, err := strconv.ParseUint(strings.TrimSuffix(strings.TrimSpace(text), ".0"), 10, bits)
	if err != nil {
		return 0, fmt.Errorf("the %s is %.24q, want a whole number in plain digits", name, text)
	}
	return int64(n), nil
}

func (p lastRows) addJSON(r *jsonReader) error {
	var topic, partition, offset, timestamp string
	err := r.fields(func(name string) (err error) {
		switch name {
		case "topic":
			topic, err = r.text(name)
		case "partition":
			partition, err = r.text(name)
		case "offset":
			offset, err = r.text(name)
		case "timestamp", "ts":
			timestamp, err = r.text(name)
		default:
			err = r.skip()
		}
		return err
	})
	if err != nil {
		return err
	}
	return p.add(strings.TrimSpace(topic), partition, offset, timestamp)
}

// addTable reads CSV or aligned text. head is its start, in which the header row is looked for.
func (p lastRows) addTable(in *bufio.Reader, head []byte) error {
	header, err := findColumns(head)
	if err == nil {
		_, err = in.Discard(header.start)
	}
	if err != nil {
		return err
	}
	for rows := newCellReader(in, header.separator); ; {
		cells, err := rows.row()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = p.addCells(header, cells)
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", header.line-1+rows.line, err)
		}
	}
}

func (p lastRows) addCells(header columns, cells []string) error {
	switch {
	case !slices.ContainsFunc(cells, func(cell string) bool { return strings.TrimSpace(cell) != "" }):
		return nil
	case len(cells) < header.width:
		return fmt.Errorf("the row has %d cells, and the header %d", len(cells), header.width)
	case strings.EqualFold(strings.TrimSpace(cells[header.offset]), "offset"):
		if again, _ := columnsOf(cells); again.topic == header.topic && again.partition == header.partition {
			return nil // a repeated header row, as when outputs are joined
		}
	}
	timestamp := ""
	if header.timestamp >= 0 {
		timestamp = cells[header.timestamp]
	}
	return p.add(strings.TrimPrefix(strings.TrimSpace(cells[header.topic]), "'"), cells[header.partition], cells[header.offset], timestamp)
}
