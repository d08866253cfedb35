package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/cmd/waybill/internal/scaffold"
	"github.com/waybill-go/waybill/internal/jsonline"
	"github.com/waybill-go/waybill/matchers"
)

// matcherCmd is "waybill matcher", which only groups its subcommands.
type matcherCmd struct {
	New  matcherNewCmd  `cmd:"" help:"Write a matcher project."`
	Test matcherTestCmd `cmd:"" help:"Print a module's verdict on each file, with no broker."`
}

// matcherNewCmd is "waybill matcher new".
type matcherNewCmd struct {
	Lang string `enum:"go,rust" default:"go" placeholder:"go|rust" help:"The language. Default: go."`
	Dir  string `arg:"" help:"A new or empty folder."`
}

func (c *matcherNewCmd) Run(a *app) error {
	if err := scaffold.New(c.Dir, c.Lang); err != nil {
		return err
	}
	fmt.Fprintf(a.stderr, "Wrote %s. There, make builds matcher.wasm, and make test runs its tests.\n", printable(c.Dir))
	return nil
}

// matcherTestCmd is "waybill matcher test". It runs a module on files, each as one message.
type matcherTestCmd struct {
	wasmFlags
	Topic  string   `default:"test" placeholder:"T" help:"The messages' topic. Default: test."`
	Key    *string  `placeholder:"K" help:"The messages' key."`
	Header []pair   `sep:"none" placeholder:"k=v" help:"A header of the messages. Repeatable."`
	Files  []string `arg:"" name:"file" sep:"none" help:"The messages' values; - is standard input."`
}

func (c *matcherTestCmd) Run(a *app) error {
	if c.Wasm == "" {
		return usage("give --wasm")
	}
	args, err := c.args()
	if err != nil {
		return err
	}
	module, err := c.load(a)
	if err != nil {
		return err
	}
	defer module.Close(a.ctx)

	m := broker.Message{Topic: c.Topic, Key: optionalBytes(c.Key), Headers: headersOf(c.Header), Time: time.Now()}
	var readErrs error
	for i, name := range c.Files {
		var hits []matchers.Hit
		m.Offset = int64(i)
		m.Value, err = a.readFile(name)
		switch {
		case a.ctx.Err() != nil:
			return a.ctx.Err()
		case err != nil:
			hits, readErrs = []matchers.Hit{{Err: err}}, errors.Join(readErrs, err)
		default:
			if hits, err = module.Match(a.ctx, matchers.Request{Messages: []broker.Message{m}, Args: args}); err != nil {
				return err
			}
		}
		if err := a.printObject(func(line *jsonline.Encoder) { writeVerdict(line, name, hits) }); err != nil {
			return err
		}
	}
	return readErrs
}

func writeVerdict(line *jsonline.Encoder, file string, hits []matchers.Hit) {
	verdict, hit := "no-match", matchers.Hit{}
	if len(hits) > 0 {
		verdict, hit = "match", hits[0]
	}
	if hit.Err != nil {
		verdict, hit.Payload = "error", nil
	}
	line.Text("file", file)
	line.Text("verdict", verdict)
	line.Bytes("payload", hit.Payload)
	if hit.Err != nil {
		line.Text("error", hit.Err.Error())
	} else {
		line.Null("error")
	}
}
