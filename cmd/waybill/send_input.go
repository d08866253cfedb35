package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/lines"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/table"
)

// An inputMessage is one message to send, with where in the input it was.
type inputMessage struct {
	file  string
	line  int // 0 for a whole file
	topic string
	sender.Message
}

// eachMessage reads the files of "waybill send", and calls use for each message. A message's bytes are
// valid only during the call.
func (c *sendCmd) eachMessage(a *app, cfg *sender.Config, send func(inputMessage) error) error {
	use := func(m inputMessage) error {
		if err := c.plain.check(a, m); err != nil {
			return err
		}
		return send(m)
	}
	key := optionalBytes(c.Key)
	if c.wholeFiles() {
		return a.eachFile(c.Files, func(name string, value []byte) error {
			return use(inputMessage{name, 0, cfg.Topic, sender.Message{Key: key, Value: value}})
		})
	}
	for _, name := range c.Files {
		err := a.withFile(name, func(r io.Reader) error {
			if c.Format == "jsonl" {
				return table.ReadJSONL(r, func(line int, row broker.Message) error {
					m := c.messageFromRow(cfg, name, line, row)
					if err := c.keepSchemas(cfg, &row, &m.Message); err != nil {
						return err
					}
					return use(m)
				})
			}
			return lines.Each(r, func(line int, value []byte) error {
				return use(inputMessage{name, line, cfg.Topic, sender.Message{Key: key, Value: value}})
			})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// keepSchemas refuses a row that was decoded and wouldn't be encoded again, and has its value keep its record.
func (c *sendCmd) keepSchemas(cfg *sender.Config, row *broker.Message, m *sender.Message) error {
	switch {
	case row.Schemas == nil || c.NoSubject:
	case row.Schemas.Value != nil && cfg.Encoder == nil:
		return fmt.Errorf("%w, or --no-subject to send the JSON", errDecodedRow)
	case row.Schemas.Key != nil && cfg.KeyEncoder == nil && !c.setsKey():
		return errors.New("the row's key was decoded with a schema, and as text would go to another partition: give --registry-keys")
	case row.Schema() != nil && c.Record == "":
		text, err := row.JSON()
		m.Value, m.Object = nil, namedJSON{text, row.Schema().Name()}
		return err
	}
	return nil
}

// messageFromRow makes a message of a row of --format jsonl. The flags win over the row's fields.
func (c *sendCmd) messageFromRow(cfg *sender.Config, file string, line int, row broker.Message) inputMessage {
	m := inputMessage{file, line, cmp.Or(cfg.Topic, row.Topic), sender.Message{Key: row.Key, Value: row.Value, Headers: row.Headers, Time: row.Time}}
	if c.setsKey() {
		m.Key = optionalBytes(c.Key)
	}
	// Keep the row's partition only if the topic, the key and the hash are unchanged.
	// Otherwise it could put the message on another partition than the rest of its key.
	if row.Partition != table.Absent && cfg.Partition == nil && !c.setsKey() && c.Hash == nil && cmp.Or(row.Topic, m.topic) == m.topic {
		m.Partition = &row.Partition
	}
	return m
}
