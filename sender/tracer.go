package sender

import (
	"context"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/callsite"
)

// A Tracer follows sends, and carries their trace in headers. It runs as the innermost middleware.
type Tracer interface {
	// StartSend returns the headers to send in place of the message's own, which it
	// must not change. end is called once, with the result, and must not block.
	StartSend(ctx context.Context, topic string, headers []broker.Header) (traced []broker.Header, end func(Receipt, error))
}

func (s *Sender) traced(next SendFunc) SendFunc {
	return func(ctx context.Context, m Outgoing) error {
		if m.call == nil {
			return errNewOutgoing
		}
		site := callsite.Send{Caps: s.destination().Caps, Tombstone: m.Value == nil && m.Object == nil}
		if tx, onBroker := m.call.parent.(*Tx); onBroker {
			site.AfterCommit = tx.afterCommit
		} else {
			site.Staged = m.call.parent != nil
		}
		headers, end := s.cfg.Tracer.StartSend(callsite.With(ctx, site), m.Topic(), m.Headers)
		m.Headers = headers
		m.OnResult(end)
		return next(ctx, m)
	}
}

// afterCommit has f called with the transaction's result, in which nil is a commit.
func (tx *Tx) afterCommit(f func(error)) {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	if tx.endCause == nil {
		tx.onEnd = append(tx.onEnd, f)
		return
	}
	go func() { f(tx.Commit(context.Background())) }() // it is ending already, so this only waits
}
