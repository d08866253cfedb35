package sender

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/jsonpath"
	"github.com/waybill-go/waybill/xmldoc"
)

// ErrNoKey is the error for a message without a key, under Config.RequireKey.
var ErrNoKey = errors.New("message has no key")

// A keySource finds a message's key in the way that a Config says.
type keySource struct {
	expression string // names the path or function in logs and errors, and is "" for a static key or none
	errMissing error  // wraps ErrNoKey

	// At most one of these is set.
	static   []byte
	xml      *xmldoc.Path
	json     *jsonpath.Path
	function func(Message) ([]byte, error)
}

func newKeySource(cfg Config) (k keySource, err error) {
	k.expression, k.errMissing = cfg.KeyXPath+cfg.KeyJSONPath, ErrNoKey
	if k.expression != "" {
		k.errMissing = fmt.Errorf("%w at %s", ErrNoKey, k.expression)
	}
	switch {
	case cfg.KeyXPath != "":
		k.xml, err = xmldoc.Compile(cfg.KeyXPath, cfg.Namespaces)
	case cfg.KeyJSONPath != "":
		k.json, err = jsonpath.Compile(cfg.KeyJSONPath)
	case cfg.KeyFunc != nil:
		k.expression = "function"
		k.function = func(m Message) ([]byte, error) {
			key, err := cfg.KeyFunc(&broker.Message{Topic: cfg.Topic, Value: m.Value, Headers: slices.Concat(cfg.Headers, m.Headers), Time: m.Time})
			if len(key) == 0 { // like a path that finds an empty text
				return nil, err
			}
			return bytes.Clone(key), err
		}
	case cfg.Key != "":
		k.static = []byte(cfg.Key)
	}
	return k, err
}

// members returns where in a JSON value the key is, as far as that is known.
func (k *keySource) members() []string {
	if k.json == nil {
		return nil
	}
	return k.json.Members()
}

// find returns a key that shares no memory with m, or nil if there is none.
// parsed is m's value, if the caller has parsed it already.
func (k *keySource) find(m *Message, parsed *xmldoc.Document) (key []byte, err error) {
	switch {
	case m.Key != nil:
		return bytes.Clone(m.Key), nil
	case k.xml != nil && parsed != nil:
		key, err = k.xml.DocumentKey(parsed)
	case k.xml != nil && m.Document != nil:
		key, err = k.xml.NodeKey(m.Document)
	case k.xml != nil:
		key, err = k.xml.Key(m.Value)
	case k.json != nil:
		key, err = k.json.AppendKey(nil, m.Value)
	case k.function != nil:
		key, err = k.function(*m)
	default:
		return bytes.Clone(k.static), nil
	}
	if err != nil {
		return nil, fmt.Errorf("key %s: %w", k.expression, err)
	}
	return key, nil
}
