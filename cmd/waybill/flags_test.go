package main

import (
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/test/expect"
)

func TestTheMemoryBoundReachesTheConsumer(t *testing.T) {
	var cli commands
	for line, configure := range map[string]func(*consumer.Config) error{
		"consume":       (&consumeRun{cmd: &cli.Consume}).configure,
		"await --key k": cli.Await.configure,
	} {
		parser := kong.Must(&cli, kong.Vars{"version": version()})
		expect.Must(parser.Parse(strings.Fields(line + " --topic t --max-buffered-bytes 4096")))(t)
		var cfg consumer.Config
		expect.OK(t, configure(&cfg))
		expect.Equal(t, cfg.MaxBufferedBytes, 4096)
	}
}

func TestMessagesOverTheMemoryBoundAreStillRead(t *testing.T) {
	s := newShell(t)
	s.put("one", "two", "three")
	s.expect(s.ok("consume --topic $T --format jsonl --timeout 0 --max-buffered-bytes 1"), "value", "one two three")
	s.exits(2, "--max-buffered-bytes", "consume --topic $T --max-buffered-bytes=-1")
}
