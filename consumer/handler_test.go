package consumer_test

import (
	"context"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
)

// The released signatures take unnamed function types, so programs pass handler types of
// their own. These lines stop compiling if Handler or BatchHandler is no longer an alias.
var (
	_ interface {
		Realtime(context.Context, consumer.Trigger, func(context.Context, consumer.Delivery) error) error
		Interval(context.Context, consumer.Trigger, func(context.Context, *consumer.Batch) error) error
	} = (*consumer.Consumer)(nil)

	_ func(context.Context, broker.Broker, consumer.Config, func(context.Context, *consumer.Batch) error) error = consumer.Once
)
