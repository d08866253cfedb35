package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/schema"
)

// plainCheckTimeout is short, since a send that encodes nothing mustn't depend on the registry.
const plainCheckTimeout = 3 * time.Second

// A plainGuard keeps values that aren't encoded out of a topic that has a schema. A file may name a
// registry and no serializer, as Confluent Cloud's does, and one plain value stops the topic's Java consumers.
type plainGuard struct {
	registry *schema.Registry // nil lets everything pass
	passed   map[string]bool  // by topic
}

func (g plainGuard) check(a *app, m inputMessage) error {
	if g.registry == nil || m.Value == nil || m.topic == "" || g.passed[m.topic] || (&broker.Message{Value: m.Value, Headers: m.Headers}).Framed() {
		return nil
	}
	ctx, cancel := context.WithTimeout(a.ctx, plainCheckTimeout)
	defer cancel()
	_, err := g.registry.Encoder(schema.Subject{}).Encode(ctx, m.topic, []byte("null"))
	// Whether that value fits doesn't matter, only that there is a schema.
	if _, misfit := errors.AsType[*schema.FieldError](err); err == nil || misfit || errors.Is(err, errors.ErrUnsupported) {
		return fmt.Errorf("topic %q has a schema, and the file's settings encode nothing: give --subject %s-value, or --no-subject to send the bytes as they are", m.topic, m.topic)
	}
	if !errors.Is(err, broker.ErrUnknownSchema) {
		a.log.Warn("can't tell whether the topic has a schema; sending the bytes as they are", "topic", m.topic, "error", err)
	}
	g.passed[m.topic] = true
	return nil
}
