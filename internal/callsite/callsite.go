// Package callsite tells package telemetry where a tracer or a handler is called from. That travels
// in the context, since their signatures are released.
package callsite

import (
	"context"

	"github.com/waybill-go/waybill/broker"
)

// Send is what a sender knows of the message that it gives to its Tracer.
type Send struct {
	Caps      broker.Caps
	Tombstone bool
	// Staged is set if the message only goes to a table, from which a relay will send it.
	Staged bool
	// AfterCommit is set in a broker transaction. It has f called once with that transaction's result.
	AfterCommit func(f func(error))
}

// Read is the consumer whose trigger, inbox or pipe is running.
type Read struct {
	Broker broker.Broker
	Group  string
}

type key[T Send | Read] struct{}

// With returns ctx with the site.
func With[T Send | Read](ctx context.Context, site T) context.Context {
	return context.WithValue(ctx, key[T]{}, site)
}

// Of returns ctx's site of that kind, if it has one.
func Of[T Send | Read](ctx context.Context) (site T, ok bool) {
	site, ok = ctx.Value(key[T]{}).(T)
	return site, ok
}
