package pipe

import (
	"context"
	"errors"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/sender"
)

// senders are one worker's. With shared ones, a partition's refused message would stop another's of the same key.
type senders struct {
	byRoute map[route]*sender.Sender
	// stored has what the failed writes of this round have stored, so that the next write doesn't repeat it.
	stored map[*broker.Message]bool
}

// A route is a topic to send to. That of the dead letters is on the broker that is read.
type route struct {
	topic       string
	deadLetters bool
}

// send tries once to store l, without a transaction.
func (w *worker) send(ctx context.Context, l load) error {
	batches := map[route][]*broker.Message{}
	var routes []route
	add := func(messages []broker.Message, deadLetters bool) {
		for i := range messages {
			if m, r := &messages[i], (route{messages[i].Topic, deadLetters}); !w.senders.stored[m] {
				if batches[r] == nil {
					routes = append(routes, r)
				}
				batches[r] = append(batches[r], m)
			}
		}
	}
	add(l.outputs, false)
	add(l.letters, true)
	for i, r := range routes {
		if stored, err := w.sendBatch(ctx, r, batches[r]); err != nil {
			for _, earlier := range routes[:i] {
				stored = append(stored, batches[earlier]...)
			}
			for _, m := range stored {
				w.senders.stored[m] = true
			}
			return err
		}
	}
	return nil
}

// sendBatch sends messages of one route. With an error, it returns those that needn't be sent again.
func (w *worker) sendBatch(ctx context.Context, r route, messages []*broker.Message) (stored []*broker.Message, _ error) {
	s, err := w.senderFor(r)
	if err != nil {
		return nil, err
	}
	batch := make([]sender.Message, len(messages))
	for i, m := range messages {
		batch[i] = sender.Message{Key: m.Key, Value: m.Value, Immutable: true, Headers: m.Headers}
	}
	results, err := s.SendBatch(ctx, batch)
	if err == nil {
		return nil, nil
	}
	var cause error
	failedKeys := map[string]bool{} // their later messages go again, so that the last copies are in order
	for i, m := range messages {
		if results[i].Err == nil && !failedKeys[string(m.Key)] {
			stored = append(stored, m)
			continue
		}
		failedKeys[string(m.Key)] = m.Key != nil
		if cause == nil || errors.Is(cause, broker.ErrEarlierFailed) && results[i].Err != nil {
			cause = results[i].Err
		}
	}
	return stored, cause
}

func (w *worker) senderFor(r route) (s *sender.Sender, err error) {
	if s := w.senders.byRoute[r]; s != nil {
		return s, nil
	}
	b, cfg := w.to, sender.Config{Topic: r.topic, Hash: w.cfg.Hash, Logger: w.cfg.Consumer.Logger}
	if r.deadLetters {
		b, cfg.Hash = w.from, ""
	}
	if s, err = sender.New(b, cfg); err == nil {
		w.senders.byRoute[r] = s
	}
	return s, err
}

// close gives up on what is still queued. Its inputs aren't committed, and will come again.
func (s senders) close() {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	for _, one := range s.byRoute {
		_ = one.Close(ended)
	}
}
