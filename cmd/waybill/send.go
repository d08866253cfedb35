package main

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/xmldoc"
)

// sendCmd is "waybill send". It turns the flags into settings, and a sendRun does the sending.
type sendCmd struct {
	Topic string `placeholder:"T" help:"The topic. With --format jsonl, the default is each row's own."`
	serviceFlags

	Key         *string `xor:"key" placeholder:"K" help:"The key of every message."`
	KeyXPath    string  `xor:"key" name:"key-xpath" placeholder:"X" help:"Take the key from the XML."`
	KeyJSONPath string  `xor:"key" name:"key-json-path" placeholder:"PATH" help:"Take the key from the JSON, in gjson's syntax."`
	namespaceFlags
	RequireKey bool            `help:"Refuse a message without a key."`
	Hash       *broker.KeyHash `enum:"murmur2,crc32,fnv1a" placeholder:"murmur2|crc32|fnv1a" help:"Place keys as Java, librdkafka or Sarama does."`
	Header     []pair          `sep:"none" placeholder:"k=v" help:"A header of every message. Repeatable."`
	Partition  *int32          `placeholder:"N" help:"The partition, whatever the key."`
	JSON       bool            `name:"json" help:"Convert XML to JSON."`
	subjectFlags

	Async         bool          `xor:"mode" help:"Don't wait for one receipt before sending the next message."`
	Transactional bool          `xor:"mode" help:"Store all of the messages or none."`
	Timeout       time.Duration `default:"2m" placeholder:"D" help:"How long to wait for a receipt. Default: 2m."`

	Create     bool `help:"Create the topic unless it exists."`
	Partitions int  `placeholder:"N" help:"The partitions of a created topic. Default: the server's."`

	Lines  bool     `help:"Send a message for each line that isn't blank."`
	Format string   `enum:"raw,jsonl" default:"raw" placeholder:"raw|jsonl" help:"jsonl reads the rows that consume writes, also in a JSON array."`
	Files  []string `arg:"" name:"file" sep:"none" help:"A message each; - is standard input."`

	plain plainGuard
}

// sendSettings is the settings of a service or a config group, with the flags applied over them.
type sendSettings struct {
	dial                 dialer
	sender               sender.Config
	transactions         sender.TxConfig
	async, transactional bool
}

func (c *sendCmd) Run(a *app) error {
	set, err := c.settings(a)
	if err != nil {
		return err
	}
	// A mistyped name or a file that is too large shouldn't leave half of the files sent.
	for i, name := range c.Files {
		if name == "-" && slices.Contains(c.Files[:i], name) {
			return usage("standard input can be read only once")
		}
		if info, err := os.Stat(name); name != "-" && (err != nil || info.IsDir()) {
			return cmp.Or(err, fmt.Errorf("%s is a folder", name))
		}
		if err := checkSize(name); err != nil && c.wholeFiles() {
			return err
		}
	}
	return a.withBroker(set.dial, func(b broker.Broker) error {
		s := &sendRun{app: a, cmd: c, settings: set, broker: b, senders: map[string]*sender.Sender{}}
		if topic := set.sender.Topic; topic != "" { // so that --create holds for empty input too
			if _, err := s.senderFor(topic); err != nil {
				return err
			}
		}
		if set.transactional {
			return s.sendInTransaction()
		}
		return s.sendEach()
	})
}

// wholeFiles reports whether each file is one message.
func (c *sendCmd) wholeFiles() bool { return !c.Lines && c.Format != "jsonl" }

func (c *sendCmd) setsKey() bool { return c.Key != nil || c.KeyXPath+c.KeyJSONPath != "" }

func (c *sendCmd) settings(a *app) (set sendSettings, err error) {
	if c.Services != "" && c.Service == "" {
		return set, usage("--services needs --service")
	}
	var ofFile broker.Registry
	if c.Service != "" {
		file, err := c.load(a)
		if err != nil {
			return set, err
		}
		service, err := file.Service(c.Service)
		if err != nil {
			return set, err
		}
		set = sendSettings{service.Connect, service.Sender, service.Transactions, !service.Wait, service.Sender.Transactional}
		if ofFile, err = service.Registry(); err != nil {
			return set, err
		}
	} else {
		dial, group, err := a.producerSettings()
		if err != nil {
			return set, err
		}
		set = sendSettings{dial: dial, sender: group.Sender, transactions: group.Transactions}
		if ofFile, err = registryOf(group); err != nil {
			return set, err
		}
	}
	set.async, set.transactional = set.async || c.Async, set.transactional || c.Transactional

	cfg := &set.sender
	registry, err := a.registry(ofFile)
	if err == nil {
		// A file says by itself whether its values are encoded, and only a flag changes that.
		byDefault := a.Registry != "" || c.Service+a.Properties == ""
		err = c.apply(a, registry, byDefault, &cfg.Encoder, &cfg.KeyEncoder)
	}
	if err != nil {
		return set, err
	}
	if cfg.Encoder == nil && !c.NoSubject {
		c.plain = plainGuard{registry: registry, passed: map[string]bool{}}
	}
	if c.setsKey() {
		cfg.Key, cfg.KeyXPath, cfg.KeyJSONPath, cfg.Namespaces = "", c.KeyXPath, c.KeyJSONPath, nil
	}
	if len(c.NS) > 0 {
		cfg.Namespaces = c.namespaces()
	}
	if c.Hash != nil {
		cfg.Hash = *c.Hash
	}
	if c.JSON && cfg.JSON == nil {
		cfg.JSON = &xmldoc.JSONOptions{}
	}
	cfg.Topic, cfg.Partition = cmp.Or(c.Topic, cfg.Topic), cmp.Or(c.Partition, cfg.Partition)
	cfg.RequireKey, cfg.Headers = cfg.RequireKey || c.RequireKey, slices.Concat(cfg.Headers, headersOf(c.Header))

	switch {
	case cfg.Topic == "" && c.Format != "jsonl":
		return set, usage("give --topic")
	case c.Partitions != 0 && !c.Create:
		return set, usage("--partitions needs --create")
	case c.Partitions < 0 || c.Timeout <= 0:
		return set, usage("--partitions and --timeout must be positive")
	}
	// Wrong sender settings are a usage error, found before connecting. Each row may bring its own topic.
	trial := *cfg
	trial.Topic = "any"
	if _, err := sender.New(nil, trial); err != nil {
		return set, usageError{err}
	}
	return set, nil
}
