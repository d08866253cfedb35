package sender

import (
	"fmt"

	"github.com/waybill-go/waybill/xmldoc"
)

// prepare gives m its final value and returns its key. It has no effect on the queue.
func (s *Sender) prepare(m *Message) (key []byte, err error) {
	if err := m.writeDocument(); err != nil {
		return nil, err
	}
	if s.converter == nil || m.Value == nil {
		return s.findKey(m, nil)
	}
	parsed, err := xmldoc.Parse(m.Value)
	if err != nil {
		return nil, fmt.Errorf("convert to JSON: %w", err)
	}
	defer parsed.Release()
	if key, err = s.findKey(m, parsed); err != nil {
		return nil, err
	}
	m.Immutable = true
	if m.Value, err = s.converter.AppendJSON(make([]byte, 0, len(m.Value)+len(m.Value)/4), parsed); err != nil {
		return nil, fmt.Errorf("convert to JSON: %w", err)
	}
	return key, nil
}

// writeDocument turns a Document without a Value into one, so that the key comes from the very bytes that are sent.
func (m *Message) writeDocument() (err error) {
	if m.Value == nil && m.Document != nil {
		m.Value, err = xmldoc.Marshal(m.Document)
		m.Document, m.Immutable = nil, true
	}
	return err
}

func (s *Sender) findKey(m *Message, parsed *xmldoc.Document) ([]byte, error) {
	key, err := s.keys.of(m, parsed)
	if err != nil || key != nil {
		return key, err
	}
	missing := ErrNoKey
	if s.keys.expression != "" {
		s.unresolvedKeys.Add(1)
		s.cfg.Logger.Debug("key path found nothing", "topic", s.cfg.Topic, "expression", s.keys.expression)
		missing = fmt.Errorf("%w at %s", ErrNoKey, s.keys.expression)
	}
	if s.cfg.RequireKey {
		return nil, missing
	}
	return nil, nil
}
