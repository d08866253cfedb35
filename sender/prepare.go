package sender

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/encoding"
	"github.com/waybill-go/waybill/internal/jsonpath"
	"github.com/waybill-go/waybill/xmldoc"
)

// prepared is a message on its way to the queue or to a transaction. After
// Sender.prepare, its Key and Value are the ones that will be stored.
type prepared struct {
	Message
	parent Parent // of SendIn, for the Tracer
	// onResult tells the middleware the result, and must be called once. It is nil without middleware.
	onResult func(Receipt, error)
}

// prepare runs the middleware, finds the key and encodes the value. It has no effect on the queue.
func (s *Sender) prepare(ctx context.Context, p *prepared) (err error) {
	if s.middleware == nil {
		return asRefusal(s.keyAndEncode(ctx, &p.Message))
	}
	if err := s.marshal(&p.Message); err != nil { // so that middleware sees the value
		return err
	}
	*p, err = s.runMiddleware(ctx, p.Message, p.parent)
	return asRefusal(err)
}

// asRefusal makes the outcome of an error from the user's code "not stored". That error
// may wrap the outcome of another send, such as one that a middleware has made.
func asRefusal(err error) error {
	if err == nil || broker.OutcomeOf(err) == broker.NotStored {
		return err
	}
	return outcomeError{err, broker.NotStored}
}

// keyAndEncode sets m's final Key and Value. The key is taken from the value before that is encoded.
func (s *Sender) keyAndEncode(ctx context.Context, m *Message) (err error) {
	if err := s.marshal(m); err != nil {
		return err
	}
	if m.Object != nil {
		err = s.keyAndEncodeObject(ctx, m)
	} else {
		err = s.keyAndEncodeValue(ctx, m)
	}
	if err != nil || s.encoders.key == nil || m.Key == nil {
		return err
	}
	key, err := encoding.Run(ctx, s.encoders.key, s.cfg.Topic, m.Key)
	if err != nil {
		return fmt.Errorf("encode the key: %w", err)
	}
	m.Key = key
	return nil
}

func (s *Sender) keyAndEncodeValue(ctx context.Context, m *Message) (err error) {
	if s.encoders.toJSON != nil && m.Value != nil {
		err = s.keyAndConvert(ctx, m, s.encoders.toJSON)
	} else {
		err = s.setKey(ctx, m, nil)
	}
	if err != nil || s.encoders.value == nil || m.Value == nil {
		return err
	}
	value, err := encoding.Run(ctx, s.encoders.value, s.cfg.Topic, m.Value)
	if err != nil {
		return fmt.Errorf("encode: %w", err)
	}
	m.Value, m.Immutable = value, true
	return nil
}

func (s *Sender) keyAndEncodeObject(ctx context.Context, m *Message) error {
	stored, err := s.encodeObject(ctx, m)
	if err == nil {
		err = s.setKey(ctx, m, nil)
	}
	m.Value, m.Immutable, m.Object = stored, true, nil
	return err
}

// encodeObject returns the bytes to store. If a path or a function needs it, it sets m.Value to their JSON.
func (s *Sender) encodeObject(ctx context.Context, m *Message) ([]byte, error) {
	stored, schema, err := s.encoders.object.EncodeObject(ctx, s.cfg.Topic, m.Object)
	if err == nil && stored == nil {
		err = encoding.ErrNil
	}
	if err == nil && m.Key == nil && s.keys.expression != "" {
		m.Value, err = schema.AppendJSON(nil, stored, s.keys.members()...)
	}
	if err != nil {
		return nil, fmt.Errorf("encode: %w", err)
	}
	return stored, nil
}

// keyAndConvert parses the XML once, for both an XPath key and the conversion to JSON.
func (s *Sender) keyAndConvert(ctx context.Context, m *Message, toJSON *xmlToJSON) error {
	parsed, err := xmldoc.Parse(m.Value)
	if err != nil {
		return fmt.Errorf("convert to JSON: %w", err)
	}
	defer parsed.Release()
	if err := s.setKey(ctx, m, parsed); err != nil {
		return err
	}
	value, err := toJSON.converter.AppendJSON(make([]byte, 0, len(m.Value)+len(m.Value)/4), parsed)
	if err != nil {
		return fmt.Errorf("convert to JSON: %w", err)
	}
	m.Value, m.Immutable = value, true
	return nil
}

// setKey sets m.Key, and applies RequireKey. parsed is m's value, if the caller has parsed it already.
func (s *Sender) setKey(ctx context.Context, m *Message, parsed *xmldoc.Document) (err error) {
	m.Key, err = s.findKey(ctx, m, parsed)
	if err != nil || m.Key != nil {
		return err
	}
	if s.keys.expression != "" {
		s.unresolvedKeys.Add(1)
		s.cfg.Logger.Debug("key path found nothing", "topic", s.cfg.Topic, "expression", s.keys.expression)
	}
	if s.cfg.RequireKey {
		return s.keys.errMissing
	}
	return nil
}

// findKey is keySource.find. Where a JSON path misses, it looks again in the value as readers will
// see it, since a schema may take a field under another name, as Protobuf takes orderNo for order_no.
func (s *Sender) findKey(ctx context.Context, m *Message, parsed *xmldoc.Document) ([]byte, error) {
	key, err := s.keys.find(m, parsed)
	if key != nil || err != nil || s.keys.json == nil || s.encoders.object == nil || m.Object != nil || m.Value == nil {
		return key, err
	}
	doc, err := jsonpath.Parse(m.Value)
	if err != nil {
		return nil, fmt.Errorf("encode: %w", err)
	}
	asRead := Message{Object: json.RawMessage(doc.Bytes())}
	if _, err := s.encodeObject(ctx, &asRead); err != nil {
		return nil, err
	}
	if key, err = s.keys.find(&asRead, nil); string(key) == "0" { // how an unset number reads
		return nil, nil
	}
	return key, err
}

// marshal turns a Document or an Object into a Value, so that the key comes from the very bytes
// that are sent. It leaves an Object to an ObjectEncoder.
func (s *Sender) marshal(m *Message) (err error) {
	switch {
	case m.Object != nil && (m.Value != nil || m.Document != nil):
		return errors.New("a message's Object excludes a Value and a Document")
	case m.Object != nil && s.encoders.object == nil:
		if broker.NeedsSchema(m.Object) {
			return fmt.Errorf("a %T is made for Avro or Protobuf, and the sender has no Encoder for it", m.Object)
		}
		m.Value, err = json.Marshal(m.Object)
		m.Object, m.Immutable = nil, true
	case m.Value == nil && m.Document != nil:
		m.Value, err = xmldoc.Marshal(m.Document)
		m.Document, m.Immutable = nil, true
	}
	return err
}
