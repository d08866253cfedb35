package main

import (
	"fmt"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/jsonline"
	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/wasm"
)

// matcherCmd is "waybill matcher", which only groups its subcommands.
type matcherCmd struct {
	New  matcherNewCmd  `cmd:"" help:"Write a matcher project."`
	Test matcherTestCmd `cmd:"" help:"Print a module's verdict on each message, with no broker."`
}

// matcherNewCmd is "waybill matcher new".
type matcherNewCmd struct{ projectFlags }

func (c *matcherNewCmd) Run(a *app) error { return c.write(a, wasm.Matcher) }

// matcherTestCmd is "waybill matcher test".
type matcherTestCmd struct {
	wasmFlags
	Expect *string `placeholder:"VERDICT|FILE" help:"Fail unless every verdict is this one (match, no-match or error), or as in a file of rows that this command has printed."`
	sampleFlags
}

const (
	verdictMatch   = "match"
	verdictNoMatch = "no-match"
	verdictError   = "error"
)

func isVerdict(word string) bool {
	return word == verdictMatch || word == verdictNoMatch || word == verdictError
}

func (c *matcherTestCmd) Run(a *app) error {
	expect, err := c.expectation(a)
	if err != nil {
		return err
	}
	t := trial{
		kind: wasm.Matcher, file: c.Wasm, flags: c, samples: c.sampleFlags, expect: expect,
		call: func(module *wasm.Module, messages []broker.Message, args []byte) (outcome, error) {
			hits, err := module.Match(a.ctx, matchers.Request{Messages: messages, Args: args})
			switch {
			case len(hits) == 0:
				return outcome{verdict: verdictNoMatch}, err
			case hits[0].Err != nil:
				return outcome{verdict: verdictError, failure: new(hits[0].Err.Error())}, err
			}
			return outcome{verdict: verdictMatch, payload: hits[0].Payload}, err
		},
		write: func(row *jsonline.Encoder, got outcome) {
			row.Text("verdict", got.verdict)
			row.Bytes("payload", got.payload)
		},
	}
	return t.run(a)
}

func (c *matcherTestCmd) expectation(a *app) (*expectation, error) {
	switch {
	case c.Expect == nil:
		return nil, nil
	case !isVerdict(*c.Expect):
		return expectRows(a, *c.Expect, "match, no-match, error", expectedRow.ofMatcher)
	}
	return &expectation{name: "--expect " + *c.Expect, each: func(got outcome) []string {
		switch {
		case got.verdict == *c.Expect:
			return nil
		case got.failure != nil:
			return []string{"failed: " + *got.failure}
		}
		return []string{fmt.Sprintf("got %s, want %s", got.verdict, *c.Expect)}
	}}, nil
}
