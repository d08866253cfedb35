package consumer_test

import (
	"errors"
	"testing"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/test/expect"
)

func TestCommittingWhatAUnitTestBuiltDoesNothing(t *testing.T) {
	ctx, m := t.Context(), broker.Message{Topic: "orders", Value: []byte("a")}
	batch, match := &consumer.Batch{Messages: []broker.Message{m}}, &consumer.Match{Message: m}
	expect.OK(t, errors.Join(batch.Commit(ctx), batch.CommitThrough(ctx, m), batch.Store(m), match.Commit(ctx)))

	consumed, ended, err := batch.Enlist()
	expect.OK(t, err)
	expect.Equal(t, consumed, broker.Consumed{})
	ended(nil)
}
