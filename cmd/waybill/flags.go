package main

import (
	"regexp"
	"strings"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
)

// A pair is the value of a flag that takes name=value.
type pair struct{ name, value string }

func (p *pair) UnmarshalText(text []byte) error {
	var found bool
	p.name, p.value, found = strings.Cut(string(text), "=")
	if !found {
		return usage("want name=value, and there is no =") // don't quote the text: it may be a secret header
	}
	return nil
}

func headersOf(pairs []pair) (headers []broker.Header) {
	for _, p := range pairs {
		headers = append(headers, broker.Header{Key: p.name, Value: []byte(p.value)})
	}
	return headers
}

// namespaceFlags bind the prefixes of the command's XPath expressions.
type namespaceFlags struct {
	NS []pair `name:"ns" sep:"none" placeholder:"p=uri" help:"Bind a prefix for XPath. Repeatable."`
}

func (f namespaceFlags) namespaces() map[string]string {
	if len(f.NS) == 0 {
		return nil
	}
	bindings := map[string]string{}
	for _, p := range f.NS {
		bindings[p.name], _ = unquote(p.value) // a URI copied from a document has quotes
	}
	return bindings
}

// optionalBytes returns nil for a flag that isn't given, and an empty slice for one that is given as
// "".
func optionalBytes(text *string) []byte {
	if text == nil {
		return nil
	}
	return []byte(*text)
}

// sourceFlags select the topics to read, and the consumer group.
type sourceFlags struct {
	Topic   []string `xor:"source" placeholder:"T" help:"The topic. Repeatable."`
	Pattern string   `xor:"source" placeholder:"RE" help:"Topics whose whole name matches."`
	Group   string   `placeholder:"G" help:"The consumer group, which remembers the position."`
}

// apply checks the flags, and sets them in cfg.
func (f sourceFlags) apply(cfg *consumer.Config) error {
	if len(f.Topic) == 0 && f.Pattern == "" {
		return usage("give --topic or --pattern")
	}
	if _, err := regexp.Compile(f.Pattern); err != nil {
		return usage("--pattern: %w", err)
	}
	cfg.Topics, cfg.Pattern, cfg.Group = f.Topic, f.Pattern, f.Group
	return nil
}

type resetFlag struct {
	Reset *consumer.Reset `enum:"earliest,latest" placeholder:"earliest|latest" help:"Where to start without a stored position. Default: earliest."`
}

func (f resetFlag) apply(cfg *consumer.Config) {
	if f.Reset != nil {
		cfg.Reset = *f.Reset
	}
}

type bufferFlag struct {
	MaxBufferedBytes uint32 `placeholder:"N" help:"The memory for messages that are read ahead, unpacked. Default: 64 MiB."`
}

type gapFlag struct {
	AcceptGap bool `help:"When unread messages are gone, go on at the oldest one kept. Default: stop with an error."`
}

// formatFlag is for a command that prints a list, with printTable or printJSON.
type formatFlag struct {
	Format string `enum:"table,jsonl" default:"table" placeholder:"table|jsonl" help:"Default: table."`
}
