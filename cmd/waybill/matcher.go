package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/cmd/waybill/internal/scaffold"
	"github.com/waybill-go/waybill/internal/jsonline"
	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/wasm"
)

type wasmFlags struct {
	Wasm    string `placeholder:"FILE" help:"The matcher's WebAssembly module."`
	Args    string `placeholder:"JSON" help:"The module's arguments."`
	SHA256  string `name:"sha256" placeholder:"HEX" help:"Refuse a module with another hash."`
	NoCache bool   `help:"Don't keep the compiled module in the user's cache folder."`
}

func (f wasmFlags) args() (json.RawMessage, error) {
	if f.Args != "" && !json.Valid([]byte(f.Args)) {
		return nil, usage(`--args is not JSON; a string needs its quotes, as in --args '"Y1001"'`)
	}
	return json.RawMessage(f.Args), nil
}

func (f wasmFlags) load(a *app) (*wasm.Module, error) {
	cfg := wasm.Config{SHA256: f.SHA256, Logger: a.log}
	if dir, err := os.UserCacheDir(); err == nil && !f.NoCache {
		// A read-only home only makes loading slower.
		if dir = filepath.Join(dir, "waybill"); os.MkdirAll(dir, 0o700) == nil {
			cfg.CacheDir = dir
		}
	}
	return wasm.LoadFile(a.ctx, f.Wasm, cfg)
}

type matcherCmd struct {
	New  matcherNewCmd  `cmd:"" help:"Write a matcher project."`
	Test matcherTestCmd `cmd:"" help:"Print a module's verdict on each file, with no broker."`
}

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
	var unread error
	for i, name := range c.Files {
		var hits []matchers.Hit
		m.Offset = int64(i)
		switch m.Value, err = a.readFile(name); {
		case a.ctx.Err() != nil:
			return a.ctx.Err()
		case err != nil:
			hits, unread = []matchers.Hit{{Err: err}}, errors.Join(unread, err)
		default:
			if hits, err = module.Match(a.ctx, matchers.Request{Messages: []broker.Message{m}, Args: args}); err != nil {
				return err
			}
		}
		if err := a.printObject(func(line *jsonline.Encoder) { writeVerdict(line, name, hits) }); err != nil {
			return err
		}
	}
	return unread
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
