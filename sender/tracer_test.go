package sender_test

import (
	"context"
	"errors"
	"testing"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/callsite"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/test/expect"
)

// A tombstoneRecorder is a Tracer, and an ObjectEncoder that refuses everything, so that no broker is needed.
type tombstoneRecorder struct {
	sender.Encoder
	seen []bool
}

func (r *tombstoneRecorder) StartSend(ctx context.Context, _ string, headers []broker.Header) ([]broker.Header, func(sender.Receipt, error)) {
	site, _ := callsite.Of[callsite.Send](ctx)
	r.seen = append(r.seen, site.Tombstone)
	return headers, func(sender.Receipt, error) {}
}

func (*tombstoneRecorder) EncodeObject(context.Context, string, any) ([]byte, broker.Schema, error) {
	return nil, nil, errors.ErrUnsupported
}

func TestATracerDoesNotTakeAnObjectForATombstone(t *testing.T) {
	r := new(tombstoneRecorder)
	s := expect.Must(sender.New(nil, sender.Config{Topic: "orders", RequireKey: true, Encoder: r, Tracer: r}))(t)
	_, err := s.Send(t.Context(), sender.Message{Object: "an order"})
	expect.Is(t, err, errors.ErrUnsupported)
	_, err = s.Send(t.Context(), sender.Message{})
	expect.Is(t, err, sender.ErrNoKey)
	expect.Equal(t, r.seen, []bool{false, true})
}
