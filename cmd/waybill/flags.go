package main

import (
	"regexp"
	"slices"
	"strings"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/internal/secret"
)

var urlArgument = regexp.MustCompile(`^(--[\w-]+=)?\W*([\w+.-]+)://`)

// refuseStrayURL stops a broker URL with a secret that isn't given to --broker.
// As a topic, a group or a file, it would show in results and on the server.
func refuseStrayURL(args []string) error {
	for i, arg := range args {
		parts := urlArgument.FindStringSubmatch(arg)
		if parts == nil || parts[1] == "--broker=" || i > 0 && args[i-1] == "--broker" {
			continue
		}
		if slices.Contains(broker.Schemes(), strings.ToLower(parts[2])) && secret.InArgument(arg) {
			return usage("argument %d is a broker URL: give it to --broker, or put it in $WAYBILL_BROKER", i+1)
		}
	}
	return nil
}

// withoutSecrets is the text of the parser's error, which quotes the argument that it can't place.
func withoutSecrets(err error, args []string) string {
	text := err.Error()
	for _, arg := range args {
		if secret.InArgument(arg) {
			text = strings.ReplaceAll(text, arg, secret.Hidden)
		}
	}
	return text
}

// A pair is a flag's name=value.
type pair struct{ name, value string }

func (p *pair) UnmarshalText(text []byte) error {
	var found bool
	if p.name, p.value, found = strings.Cut(string(text), "="); !found {
		return usage("want name=value, and there is no =") // the text may be a secret header
	}
	return nil
}

func headersOf(pairs []pair) (headers []broker.Header) {
	for _, p := range pairs {
		headers = append(headers, broker.Header{Key: p.name, Value: []byte(p.value)})
	}
	return headers
}

type namespaceFlags struct {
	NS []pair `name:"ns" sep:"none" placeholder:"p=uri" help:"Bind a prefix for XPath. Repeatable."`
}

func (f namespaceFlags) namespaces() map[string]string {
	if len(f.NS) == 0 {
		return nil
	}
	bindings := map[string]string{}
	for _, p := range f.NS {
		bindings[p.name], _ = unquote(p.value) // as copied from a document
	}
	return bindings
}

// optionalBytes keeps a flag that is absent apart from one that is empty.
func optionalBytes(text *string) []byte {
	if text == nil {
		return nil
	}
	return []byte(*text)
}

// sourceFlags say what to read.
type sourceFlags struct {
	Topic   []string `xor:"source" placeholder:"T" help:"The topic. Repeatable."`
	Pattern string   `xor:"source" placeholder:"RE" help:"Topics whose whole name matches."`
	Group   string   `placeholder:"G" help:"The consumer group, which remembers the position."`
}

// apply lays the flags over a config group's settings.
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
