package await

import (
	"cmp"
	"context"
	"fmt"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/sender"
)

// Request registers the wait, sends m, and returns the reply. An empty w.Key is
// the key that m is stored under. With an error, broker.OutcomeOf tells whether m is stored; if it is,
// the error wraps ErrNoReply.
func (h *Hub) Request(ctx context.Context, s *sender.Sender, m sender.Message, w Wait) (Reply, error) {
	var waiter *Waiter
	// Only the sender knows the key, once its middleware has run.
	_, err := s.SendIf(ctx, m, func(key []byte) (err error) {
		w.Key = cmp.Or(w.Key, string(key))
		waiter, err = h.Register(w)
		if err == nil && w.Matcher != nil {
			// Arguments that don't fit the matcher must fail before the request is sent.
			_, err = w.Matcher.Match(ctx, matchers.Request{Args: waiter.args})
		}
		return err
	})
	if err != nil {
		if waiter != nil {
			waiter.Cancel()
		}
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
