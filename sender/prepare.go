package sender

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/xmldoc"
)

// prepared is a message on its way to the queue or to a transaction. After
// Sender.prepare, its Key and Value are the ones that will be stored.
type prepared struct {
	Message
	// onResult tells the middleware the result, and must be called once. It is nil without middleware.
	onResult func(Receipt, error)
}

// prepare runs the middleware, finds the key and encodes the value. It has no effect on the queue.
func (s *Sender) prepare(ctx context.Context, p *prepared) (err error) {
	if s.middleware == nil {
		return asRefusal(s.keyAndEncode(ctx, &p.Message))
	}
	if err := p.marshalDocument(); err != nil { // so that middleware sees the value
		return err
	}
	*p, err = s.runMiddleware(ctx, p.Message)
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
func (s *Sender) keyAndEncode(ctx context.Context, m *Message) error {
	if err := m.marshalDocument(); err != nil {
		return err
	}
	if toJSON, ok := s.encoder.(*xmlToJSON); ok && m.Value != nil {
		return s.keyAndConvert(m, toJSON)
	}
	if err := s.setKey(m, nil); err != nil {
		return err
	}
	if s.encoder == nil || m.Value == nil {
		return nil
	}
	value, err := s.encoder.Encode(ctx, s.cfg.Topic, m.Value)
	switch {
	case err != nil:
		return fmt.Errorf("encode: %w", err)
	case value == nil: // it would be stored as a tombstone, which deletes its key
		return errors.New("encode: the encoder returned a nil value")
	}
	// A batch is encoded whole before any of it is queued, and the encoder may reuse its buffer.
	m.Value, m.Immutable = bytes.Clone(value), true
	return nil
}

// keyAndConvert parses the XML once, for both an XPath key and the conversion to JSON.
func (s *Sender) keyAndConvert(m *Message, toJSON *xmlToJSON) error {
	parsed, err := xmldoc.Parse(m.Value)
	if err != nil {
		return fmt.Errorf("convert to JSON: %w", err)
	}
	defer parsed.Release()
	if err := s.setKey(m, parsed); err != nil {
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
func (s *Sender) setKey(m *Message, parsed *xmldoc.Document) (err error) {
	m.Key, err = s.keys.find(m, parsed)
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

// marshalDocument turns a Document without a Value into one, so that the key comes from the very bytes that are sent.
func (m *Message) marshalDocument() (err error) {
	if m.Value == nil && m.Document != nil {
		m.Value, err = xmldoc.Marshal(m.Document)
		m.Document, m.Immutable = nil, true
	}
	return err
}
