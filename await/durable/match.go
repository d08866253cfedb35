package durable

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/matchers"
)

// covers reports whether e has w's key, and lies in the part of the log that w waits on.
func (s *keyState) covers(w *openWait, e *event) bool {
	return e.latest >= w.since && bytes.Equal(w.key, e.key) && !slices.ContainsFunc(s.ended, func(earlier *endedWait) bool {
		// Times are too coarse to put a wait after the reply that ended the one before it, so offsets do.
		follows := earlier.kind == w.kind || earlier.ended <= w.started && earlier.replyTime <= w.since+w.skew
		return follows && earlier.reached(e)
	})
}

// reached reports whether e ended w, or came before the reply that did in its partition.
func (w *endedWait) reached(e *event) bool {
	if w.outcome != Replied {
		return false
	}
	// A lower offset with a later time is from a log that has been truncated or recreated.
	return w.replyID == idOf(&e.Message) || e.Offset < w.replyOffset && e.time <= w.ended && w.source == e.source()
}

// sawParked reports whether w was open when e was parked. The inbox then decides what becomes of e.
func (s *keyState) sawParked(w *openWait, e *event) bool {
	return slices.ContainsFunc(s.ended, func(row *endedWait) bool {
		return row.outcome == setAside && row.token == w.token && row.source == idOf(&e.Message)
	})
}

// match runs the kind's matcher for one wait.
func (d *Definition) match(ctx context.Context, w *storedWait, e *event) (payload []byte, matched bool, err error) {
	switch {
	case !slices.Contains(d.kind.Topics, e.Topic):
		return nil, false, nil
	case d.kind.Matcher == nil:
		return nil, true, nil
	}
	request := matchers.Request{Messages: []broker.Message{e.Message}, First: true}
	if len(w.args) > 0 {
		request.Args = w.args
	}
	hits, err := d.kind.Matcher.Match(ctx, request)
	switch {
	case err == nil && len(hits) == 0:
		return nil, false, nil
	case err == nil && hits[0].Err == nil:
		return hits[0].Payload, true, nil
	case err == nil:
		err = &matchers.Error{Message: e.Message, Err: hits[0].Err}
	}
	return nil, false, fmt.Errorf("kind %q: %w", d.name, err)
}
