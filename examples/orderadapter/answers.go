package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"go.opentelemetry.io/otel"

	"github.com/waybill-go/waybill/await/durable"
	"github.com/waybill-go/waybill/sender"
)

// record and escalate run in the transaction that ends an order's wait, so each takes effect once, on one
// replica. One that keeps failing is parked and retried, and other orders go on.

// record stores the warehouse's answer.
func (o *orders) record(ctx context.Context, tx *sql.Tx, reply durable.Reply) error {
	ctx, span := otel.Tracer("orderadapter").Start(o.tel.Extract(ctx, &reply.Message), "record answer")
	defer span.End()

	var answer outcome
	if json.Unmarshal(reply.Payload, &answer) != nil || answer.State == "" {
		return errors.New(`the matcher's payload isn't JSON with a "state"`)
	}
	return setOutcome(ctx, tx, reply.Wait.Key, answer)
}

// escalate reports an order that had no answer by its deadline, and goes on waiting without one.
func (o *orders) escalate(ctx context.Context, tx *sql.Tx, wait durable.Row) error {
	if err := setOutcome(ctx, tx, wait.Key, outcome{State: escalated}); err != nil {
		return err
	}
	// An order's number has no character that XML would need escaped.
	notice := fmt.Appendf(nil, `<Escalation OrderNo="%s" Deadline="%s"/>`, wait.Key, wait.Deadline.UTC().Format(time.RFC3339))
	if err := o.escalations.SendIn(ctx, o.db.outbox.In(tx), sender.Message{Key: []byte(wait.Key), Value: notice}); err != nil {
		return err
	}
	return o.answer.Start(ctx, tx, durable.Wait{Key: wait.Key, Args: wait.Key})
}
