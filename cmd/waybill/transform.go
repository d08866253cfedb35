package main

import (
	"errors"
	"strconv"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/jsonline"
	"github.com/waybill-go/waybill/transforms"
	"github.com/waybill-go/waybill/wasm"
)

// transformCmd is "waybill transform", which only groups its subcommands.
type transformCmd struct {
	New  transformNewCmd  `cmd:"" help:"Write a transform project."`
	Test transformTestCmd `cmd:"" help:"Print a module's outputs for each message, with no broker."`
}

// transformNewCmd is "waybill transform new".
type transformNewCmd struct{ projectFlags }

func (c *transformNewCmd) Run(a *app) error { return c.write(a, wasm.Transform) }

// transformTestCmd is "waybill transform test".
type transformTestCmd struct {
	Wasm string `aliases:"transform" placeholder:"FILE" help:"The transform's WebAssembly module."`
	transformFlags
	Expect *string `placeholder:"N|FILE" help:"Fail unless every message has N outputs, or they are as in a file of rows that this command has printed."`
	sampleFlags
}

func (c *transformTestCmd) Run(a *app) error {
	expect, err := c.expectation(a)
	if err != nil {
		return err
	}
	t := trial{
		kind: wasm.Transform, file: c.Wasm, flags: c, samples: c.sampleFlags, expect: expect,
		call: func(module *wasm.Module, messages []broker.Message, args []byte) (outcome, error) {
			results, err := module.Transform(a.ctx, transforms.Request{Messages: messages, Args: args, Topics: c.AllowTopic})
			if len(results) == 0 {
				return outcome{}, err
			}
			return outcomeOf(&messages[0], results[0]), nil
		},
		write: writeOutputs,
	}
	return t.run(a)
}

// outcomeOf gives each output the key that a pipe would send it with.
func outcomeOf(input *broker.Message, result transforms.Result) (got outcome) {
	switch {
	case errors.Is(result.Err, transforms.ErrForbiddenTopic):
		return outcome{failure: new(result.Err.Error() + " (see --allow-topic)")}
	case result.Err != nil:
		return outcome{failure: new(result.Err.Error() + limitHint(result.Err))}
	}
	for _, o := range result.Outputs {
		if o.Key == nil && !o.NoKey {
			o.Key = input.Key
		}
		got.outputs = append(got.outputs, broker.Message{Topic: o.Topic, Key: o.Key, Value: o.Value, Headers: o.Headers})
	}
	return got
}

// writeOutputs writes each output as a row that "send --format jsonl" reads.
func writeOutputs(row *jsonline.Encoder, got outcome) {
	row.Objects("outputs", len(got.outputs), func(i int) {
		row.Bytes("topic", topicBytes(got.outputs[i].Topic))
		row.Content(&got.outputs[i])
	})
}

// topicBytes returns nil for the pipe's own topic.
func topicBytes(topic string) []byte { return append([]byte(nil), topic...) }

func (c *transformTestCmd) expectation(a *app) (*expectation, error) {
	if c.Expect == nil {
		return nil, nil
	}
	count, err := strconv.ParseUint(*c.Expect, 10, 31)
	if err != nil {
		return expectRows(a, *c.Expect, "a number of outputs", expectedRow.ofTransform)
	}
	return &expectation{name: "--expect " + *c.Expect, each: func(got outcome) []string {
		if got.failure != nil {
			return []string{"failed: " + *got.failure}
		}
		return compareCounts(len(got.outputs), int(count))
	}}, nil
}
