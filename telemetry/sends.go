package telemetry

import (
	"cmp"
	"context"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/callsite"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/sender/outbox"
)

// StartSend implements sender.Tracer, so that t can be a sender's Config.Tracer. The span ends with
// the send's result, or in a broker transaction with that transaction's. A message for an outbox
// gets a create span, and [Telemetry.RelayAttempt] reports its send.
func (t *Telemetry) StartSend(ctx context.Context, topic string, headers []broker.Header) ([]broker.Header, func(sender.Receipt, error)) {
	site, _ := callsite.Of[callsite.Send](ctx)
	kind, to := send, peer{Caps: site.Caps}
	if site.Staged {
		kind = create
	}
	ctx, op := t.start(ctx, kind, to, topic)
	return t.inject(ctx, headers), func(r sender.Receipt, err error) {
		if op.IsRecording() {
			op.SetAttributes(append(to.position(r.Partition, r.Offset), t.content(to, r.Key, site.Tombstone)...)...)
		}
		if err == nil && site.AfterCommit != nil {
			site.AfterCommit(func(err error) { t.endSend(op, err) })
			return
		}
		t.endSend(op, err)
	}
}

func (t *Telemetry) endSend(op *operation, err error) {
	if err != nil {
		op.SetAttributes(outcomeKey.String(broker.OutcomeOf(err).String()))
	}
	if op.kind == create {
		op.end(err)
		return
	}
	op.end(err, t.messaging.sent)
}

// RelayAttempt is for a relay's RelayConfig.OnAttempt. It counts the messages as sent, and
// gives them a span with links to the traces of the first 128.
func (t *Telemetry) RelayAttempt(a outbox.Attempt) {
	_, op := t.startAt(context.Background(), a.Began, relay, peer{Caps: a.To}, commonTopic(a.Messages), t.batchOptions(a.Messages)...)
	counts := tally{}
	for i := range a.Messages {
		counts.add(a.Messages[i].Topic, a.Errs[i])
	}
	op.count(t.messaging.sent, counts)
	op.end(cmp.Or(a.Errs...))
}
