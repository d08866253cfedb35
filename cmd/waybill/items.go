package main

import (
	"cmp"
	"io"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/lines"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/table"
)

// An item is one message to send.
type item struct {
	file  string
	line  int // 0 for a whole file
	topic string
	sender.Message
}

// eachItem reads the files. An item's bytes are valid during the call.
func (c *sendCmd) eachItem(a *app, cfg *sender.Config, use func(item) error) error {
	key := optionalBytes(c.Key)
	if c.wholeFiles() {
		return a.eachFile(c.Files, func(name string, value []byte) error {
			return use(item{name, 0, cfg.Topic, sender.Message{Key: key, Value: value}})
		})
	}
	for _, name := range c.Files {
		err := a.withFile(name, func(r io.Reader) error {
			if c.Format == "jsonl" {
				return table.ReadJSONL(r, func(line int, row broker.Message) error { return use(c.rowItem(cfg, name, line, row)) })
			}
			return lines.Each(r, func(line int, value []byte) error {
				return use(item{name, line, cfg.Topic, sender.Message{Key: key, Value: value}})
			})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// rowItem takes from a row what the flags don't say.
func (c *sendCmd) rowItem(cfg *sender.Config, file string, line int, row broker.Message) item {
	it := item{file, line, cmp.Or(cfg.Topic, row.Topic), sender.Message{Key: row.Key, Value: row.Value, Headers: row.Headers, Time: row.Time}}
	if c.setsKey() {
		it.Key = optionalBytes(c.Key)
	}
	// Under another topic, key or hash, the old partition would part a message from its key's others.
	if row.Partition != table.Absent && cfg.Partition == nil && !c.setsKey() && c.Hash == nil && cmp.Or(row.Topic, it.topic) == it.topic {
		it.Partition = &row.Partition
	}
	return it
}
