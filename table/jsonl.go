package table

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/go-faster/jx"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/jsonline"
	"github.com/waybill-go/waybill/internal/lines"
)

var jsonLayout = layout{
	start: "{",
	row: func(out *bytes.Buffer, m *broker.Message) {
		jsonline.AppendObject(out, func(line *jsonline.Encoder) { line.Message(m) })
	},
}

// Absent is the partition or offset of a row that has none.
const Absent = -1

// ReadJSONL calls use for each row, with the line on which it starts. Rows may
// also span lines, or be in an array. A row needs only a value; one that is a
// JSON object, array or number stands for its own text.
//
// A row that was written with a schema has its value as JSON. Its message's Schemas
// is then set, and it needs an Encoder to be sent as it was.
func ReadJSONL(r io.Reader, use func(line int, m broker.Message) error) error {
	return eachJSONRow(lines.Text(r), func(r *jsonReader) error {
		m, err := r.message()
		if err == nil {
			err = r.checkEnd()
		}
		if err != nil {
			return err
		}
		return use(r.line, m)
	})
}

// message reads the current row.
func (r *jsonReader) message() (broker.Message, error) {
	m := broker.Message{Partition: Absent, Offset: Absent}
	var (
		p        keyValue
		payload  keyValue // the value in kcat's rows; in those of waybill await, a matcher's result
		fromKcat bool     // the row has "ts", which only kcat writes
	)
	err := r.fields(func(name string) error {
		switch name {
		case "topic", "partition", "offset", "timestamp", "ts":
			if name == "topic" && r.Next() != jx.String && r.Next() != jx.Null {
				return errors.New("the topic isn't a string")
			}
			text, err := r.text(name)
			fromKcat = fromKcat || name == "ts"
			if err != nil || text == "" {
				return err
			}
			return setMetadataField(&m, name, text)
		case "headers":
			return r.headers(&m)
		case "payload":
			return payload.read(r, "value")
		case "schema", "key_schema":
			return r.schema(&m, name)
		case "payload_base64", "tstype", "broker", "schema_error":
			return r.skip()
		}
		return p.read(r, name)
	})
	if fromKcat && !p.hasValue {
		p.value, p.hasValue = payload.value, payload.hasValue
	}
	m.Key, m.Value = p.key, p.value
	return m, cmp.Or(err, p.check())
}

func setMetadataField(m *broker.Message, name, text string) (err error) {
	switch name {
	case "topic":
		m.Topic = text
	case "partition":
		var id int64
		id, err = wholeNumber(name, text, 31)
		m.Partition = int32(id)
	case "offset":
		if n, notNumber := strconv.ParseInt(text, 10, 64); notNumber != nil || n >= 0 { // some backends report none as a negative number
			m.Offset, err = wholeNumber(name, text, 63)
		}
	default:
		m.Time, err = parseTime(text)
	}
	return err
}

// timeLayouts are RFC 3339, and the offsets that Java and PostgreSQL write.
var timeLayouts = []string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07"}

// parseTime parses a time with its zone, or Unix milliseconds. A number must have 13 digits, since
// nothing else tells milliseconds from another unit.
func parseTime(text string) (time.Time, error) {
	if len(text) == 13 {
		if millis, err := strconv.ParseUint(text, 10, 63); err == nil {
			return time.UnixMilli(int64(millis)).UTC(), nil
		}
	}
	for _, layout := range timeLayouts {
		if stamp, err := time.Parse(layout, strings.Replace(text, " ", "T", 1)); err == nil {
			return stamp, nil
		}
	}
	return time.Time{}, fmt.Errorf("the timestamp is %.40q, want one such as 2026-03-01T12:00:00Z, or milliseconds since 1970", text)
}

// A keyValue is the key and the value of a row or a header.
type keyValue struct {
	key, value []byte
	hasValue   bool
}

// read reads the field key or value, plain or in base64. Any other name is an error.
func (p *keyValue) read(r *jsonReader, name string) error {
	field, plain := &p.key, "key"
	switch name {
	case "key", "key_base64":
	case "value", "value_base64":
		field, plain = &p.value, "value"
	default:
		return fmt.Errorf("not a row: unknown field %q", name)
	}
	content, err := r.bytes()
	p.hasValue = p.hasValue || name == "value" || plain == "value" && content != nil
	switch {
	case err != nil || content == nil:
		return err
	case *field != nil:
		return fmt.Errorf("%s is there twice, or as both %[1]s and %[1]s_base64", plain)
	case name == plain:
		*field = content
	default:
		*field, err = base64.StdEncoding.AppendDecode([]byte{}, content)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func (p *keyValue) check() error {
	if !p.hasValue {
		return errors.New(`no value; for none, write "value": null`)
	}
	return nil
}
