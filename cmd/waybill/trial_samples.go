package main

import (
	"cmp"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/table"
)

// sampleFlags give the messages of a trial.
type sampleFlags struct {
	Topic  string   `placeholder:"T" help:"The messages' topic. Default: each row's own, or test."`
	Key    *string  `placeholder:"K" help:"The messages' key."`
	Header []pair   `sep:"none" placeholder:"k=v" help:"A header to add to the messages. Repeatable."`
	Format *string  `enum:"raw,jsonl" placeholder:"raw|jsonl" help:"raw takes each file as a message's value, and jsonl reads the rows that consume writes. Default: raw."`
	Files  []string `arg:"" name:"file" sep:"none" help:"The messages; - is standard input."`
}

// A sample is a message, with where in the input it was.
type sample struct {
	file string
	line int   // 0 for a whole file
	err  error // why a whole file couldn't be read
	broker.Message
}

func (s sample) String() string {
	if s.line == 0 {
		return displayName(s.file)
	}
	return fmt.Sprintf("%s:%d", displayName(s.file), s.line)
}

// checkFormat catches exported rows that would be tried as one message, which could pass a check
// that none of them has been put to.
func (f sampleFlags) checkFormat() error {
	for _, name := range f.Files {
		if ext := strings.ToLower(filepath.Ext(name)); f.Format == nil && (ext == ".jsonl" || ext == ".ndjson") {
			return usage("%s is named as a file of rows: give --format jsonl, or --format raw to take it as one message", name)
		}
	}
	return nil
}

// each calls use for every message. The flags win over a row's fields.
func (f sampleFlags) each(a *app, use func(sample) error) error {
	count, now := int64(0), time.Now()
	complete := func(s sample) error {
		s.Topic, s.Partition = cmp.Or(f.Topic, s.Topic, "test"), max(s.Partition, 0)
		s.Headers = slices.Concat(s.Headers, headersOf(f.Header))
		if f.Key != nil {
			s.Key = optionalBytes(f.Key)
		}
		if s.Offset == table.Absent {
			s.Offset = count
		}
		if s.Time.IsZero() {
			s.Time = now
		}
		count++
		if err := a.ctx.Err(); err != nil {
			return err
		}
		return use(s)
	}
	for i, name := range f.Files {
		if name == "-" && slices.Contains(f.Files[:i], name) {
			return usage("standard input can be read only once")
		}
		if err := f.read(a, name, complete); err != nil {
			return err
		}
	}
	return nil
}

func (f sampleFlags) read(a *app, name string, use func(sample) error) error {
	if f.Format == nil || *f.Format == "raw" {
		value, err := a.readFile(name)
		return use(sample{file: name, err: err, Message: broker.Message{Value: value, Offset: table.Absent}})
	}
	return a.withFile(name, func(r io.Reader) error {
		return table.ReadJSONL(r, func(line int, m broker.Message) error { return use(sample{file: name, line: line, Message: m}) })
	})
}
