package sender

import (
	"cmp"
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

	// At most one of Key, KeyXPath, KeyJSONPath and KeyFunc is set. Key is a
	// setting of its own because, read as XPath, the key 0001 would be the number 1.

	// Key is the key of every message.
	Key string
	// KeyXPath takes the key from each XML value. Malformed XML is an error.
	KeyXPath string
	// Namespaces binds the prefixes in KeyXPath. Without bindings, names match as
	// the document spells them.
	Namespaces map[string]string
	// KeyJSONPath takes the key from each JSON value, in gjson's syntax.
	KeyJSONPath string
	// KeyFunc takes the key from each message. It sees the topic, the time, the sender's
	// and the message's headers, and the value before it is encoded.
	KeyFunc broker.KeyFunc `json:"-"`
	// RequireKey refuses a message without a key, with ErrNoKey. Otherwise it is
	// sent with a nil key, to no fixed partition.
	RequireKey bool
	// Hash maps keys to partitions. The default is the backend's own, which on
	// Kafka is broker.Murmur2. Pick the one that the topic's other producers use.
	Hash broker.KeyHash

	// Headers go on every message, before its own.
	Headers []broker.Header

	// Encoder, if set, encodes each value, after its key is taken.
	Encoder Encoder `json:"-"`
	// KeyEncoder, if set, encodes each key. The partition follows from the result.
	KeyEncoder Encoder `json:"-"`
	// JSON, if set, converts each XML value to JSON, before any Encoder. It is the same
	// as the Encoder that XMLToJSON returns.
	JSON *xmldoc.JSONOptions
	// Transactional makes it an error to send without a parent transaction.
	Transactional bool
	// Destination is a lasting name for the Sender's Broker. An outbox stores it with
	// each message, and only the relay for that name takes the message. Senders that
	// share an outbox and not a cluster need one each.
	Destination string

	// MaxQueuedMessages and MaxQueuedBytes bound what is sent and not yet answered
	// by the broker. At either limit, sending waits. Defaults 50,000 and 32 MiB.
	MaxQueuedMessages int
	MaxQueuedBytes    int

	// Middleware wraps every send. The first is the outermost.
	Middleware []Middleware `json:"-"`
	// Tracer, if set, follows each message. A *telemetry.Telemetry is one.
	Tracer Tracer
	// Logger gets each message's expression, key and partition at debug level.
	// Default slog.Default().
	Logger *slog.Logger
}

const (
	defaultQueuedMessages = 50_000
	defaultQueuedBytes    = 32 << 20
)

// withDefaults checks the settings and fills in the defaults. It also copies what the caller might change later.
func (c Config) withDefaults() (Config, error) {
	c.MaxQueuedMessages = cmp.Or(c.MaxQueuedMessages, defaultQueuedMessages)
	c.MaxQueuedBytes = cmp.Or(c.MaxQueuedBytes, defaultQueuedBytes)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	c.Headers = (&buffer{}).copyHeaders(nil, c.Headers)
	if c.Partition != nil {
		c.Partition = new(*c.Partition)
	}

	keySettings := 0
	for _, set := range []bool{c.Key != "", c.KeyXPath != "", c.KeyJSONPath != "", c.KeyFunc != nil} {
		if set {
			keySettings++
		}
	}
	switch {
	case c.Topic == "":
		return c, errors.New("no topic")
	case keySettings > 1:
		return c, errors.New("a static key, an XPath key, a JSON-path key and a key function exclude each other")
	case len(c.Namespaces) > 0 && c.KeyXPath == "":
		return c, errors.New("namespaces are given, but no XPath key")
	case c.Partition != nil && *c.Partition < 0:
		return c, fmt.Errorf("partition %d is negative", *c.Partition)
	case c.MaxQueuedMessages < 0 || c.MaxQueuedBytes < 0:
		return c, errors.New("a queue limit is negative")
	}
	return c, c.Hash.Check()
}
