package sender

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/xmldoc"
)

// Config is the settings of a Sender. Only Topic is required.
type Config struct {
	Topic string
	// Partition, if set, takes every message, whatever its key.
	Partition *int32

	// At most one of Key, KeyXPath and KeyJSONPath is set. They are separate
	// because, read as XPath, the key 0001 would be the number 1.

	// Key is the key of every message.
	Key string
	// KeyXPath takes the key from each XML value. Malformed XML is an error.
	KeyXPath string
	// Namespaces binds the prefixes in KeyXPath. Without bindings, names match as
	// the document spells them.
	Namespaces map[string]string
	// KeyJSONPath takes the key from each JSON value, in gjson's syntax.
	KeyJSONPath string
	// RequireKey refuses a message without a key, with ErrNoKey. Otherwise it is
	// sent with a nil key, to no fixed partition.
	RequireKey bool
	// Hash maps keys to partitions. The default is the backend's own, which on
	// Kafka is broker.Murmur2. Pick the one that the topic's other producers use.
	Hash broker.KeyHash

	// Headers go on every message, before its own.
	Headers []broker.Header

	// JSON, if set, converts each XML value to JSON. An XPath key is read before that.
	JSON *xmldoc.JSONOptions
	// Transactional makes it an error to send without a parent transaction.
	Transactional bool
	// Destination is a lasting name for the Sender's Broker. An outbox stores it with
	// each message, and only the relay for that name takes the message. Senders that
	// share an outbox and not a cluster need one each.
	Destination string

	// MaxQueuedMessages and MaxQueuedBytes bound what is sent but not yet
	// reported. At either limit, sending waits. Defaults 50,000 and 32 MiB.
	MaxQueuedMessages int
	MaxQueuedBytes    int

	// Tracer, if set, follows each message. A *telemetry.Telemetry is one.
	Tracer Tracer
	// Logger gets each message's expression, key and partition at debug level.
	// Default slog.Default().
	Logger *slog.Logger
}

// A Tracer follows sends, and carries their trace in headers.
type Tracer interface {
	// StartSend returns the headers to send in place of the message's own, which it
	// must not change. end is called once, with the result, and must not block.
	StartSend(ctx context.Context, topic string, headers []broker.Header) (traced []broker.Header, end func(Receipt, error))
}

const (
	defaultQueuedMessages = 50_000
	defaultQueuedBytes    = 32 << 20
)

// withDefaults also copies what the caller might change later.
func (c Config) withDefaults() (Config, error) {
	c.MaxQueuedMessages = cmp.Or(c.MaxQueuedMessages, defaultQueuedMessages)
	c.MaxQueuedBytes = cmp.Or(c.MaxQueuedBytes, defaultQueuedBytes)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	c.Headers = (&space{}).keepHeaders(nil, c.Headers)
	if c.Partition != nil {
		c.Partition = new(*c.Partition)
	}

	switch keys := min(len(c.Key), 1) + min(len(c.KeyXPath), 1) + min(len(c.KeyJSONPath), 1); {
	case c.Topic == "":
		return c, errors.New("no topic")
	case keys > 1:
		return c, errors.New("a static key, an XPath key and a JSON-path key exclude each other")
	case len(c.Namespaces) > 0 && c.KeyXPath == "":
		return c, errors.New("namespaces are given, but no XPath key")
	case c.JSON != nil && c.KeyJSONPath != "":
		return c, errors.New("JSON output takes XML, so its key needs an XPath and not a JSON path")
	case c.Partition != nil && *c.Partition < 0:
		return c, fmt.Errorf("partition %d is negative", *c.Partition)
	case c.MaxQueuedMessages < 0 || c.MaxQueuedBytes < 0:
		return c, errors.New("a queue limit is negative")
	}
	return c, c.Hash.Check()
}
