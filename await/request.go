package await

import (
	"context"
	"fmt"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/sender"
)

// Request registers the wait, sends m, and returns the reply. An empty w.Key is
// m's key. With an error, broker.OutcomeOf tells whether m is stored; if it is,
// the error wraps ErrNoReply.
func (h *Hub) Request(ctx context.Context, s *sender.Sender, m sender.Message, w Wait) (Reply, error) {
	if w.Key == "" {
		key, err := s.Key(m)
		if err != nil {
			return Reply{}, fmt.Errorf("request: %w", err)
		}
		m.Key, w.Key = key, string(key)
	}
	waiter, err := h.Register(w)
	if err != nil {
		return Reply{}, err
	}
	if w.Matcher != nil {
		// Arguments that don't fit the matcher must fail before the request is sent.
		_, err = w.Matcher.Match(ctx, matchers.Request{Args: waiter.args})
	}
	if err == nil {
		_, err = s.Send(ctx, m)
	}
	if err != nil {
		waiter.Cancel()
		return Reply{}, fmt.Errorf("request: %w", err)
	}
	reply, err := waiter.Wait(ctx)
	if err != nil {
		return Reply{}, fmt.Errorf("%w: %w", ErrNoReply, err)
	}
	return reply, nil
}

// ErrNoReply marks a Request whose message is stored, and so must not simply be sent again.
var ErrNoReply error = noReply{}

type noReply struct{}

func (noReply) Error() string { return "request sent, but no reply" }

// Outcome is for broker.OutcomeOf.
func (noReply) Outcome() broker.Outcome { return broker.Stored }
