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
	if e.latest < w.since || !bytes.Equal(w.key, e.key) {
		return false
	}
	covered := !w.chained || e.vague || e.time+chainSkew >= w.since
	// Times are too coarse to put a wait after the reply that ended the one before it, so offsets do.
	for _, earlier := range s.ended {
		if earlier.outcome != Replied || earlier.source != e.source() {
			continue
		}
		precedes := earlier.ended <= w.started && earlier.replyTime <= w.begins()
		sameKind := earlier.kind == w.kind
		switch {
		case earlier.replyID == idOf(&e.Message) && (precedes || sameKind):
			return false
		case e.Offset > earlier.replyOffset:
			covered = covered || earlier.replyTime == w.begins()
		case e.time > earlier.ended: // a lower offset with a later time is from a log that has been truncated or recreated
		case precedes || sameKind && bytes.Equal(earlier.args, w.args):
			return false
		}
	}
	return covered
}

// sawParked reports whether e was parked while w was open, or before w began. The inbox then decides what becomes of e.
func (s *keyState) sawParked(w *openWait, e *event) bool {
	return slices.ContainsFunc(s.ended, func(row *endedWait) bool {
		return row.outcome == setAside && row.slot == idOf(&e.Message) && (row.token == w.token || e.time <= w.begins())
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
