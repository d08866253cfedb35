package fetcher

import (
	"context"

	"github.com/waybill-go/waybill/broker"
)

// How far lookAhead goes.
const (
	aheadMessages = 1000
	aheadLookups  = 16
)

// noWait has ended, so that Resolve starts a look-up and doesn't wait for it.
var noWait = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

// lookAhead starts the look-ups that the next messages need. One by one, many made-up ids would each
// hold up their partition for a whole request.
func lookAhead(registry broker.Registry, messages []broker.Message) {
	for i, open := 0, 0; i < min(len(messages), aheadMessages) && open < aheadLookups; i++ {
		if registry.Resolve(noWait, &messages[i]) != nil {
			open++
		}
	}
}

// A noAnswerError is broker.ErrUnavailable, without that one's text, which would send the operator to the broker.
type noAnswerError struct{}

func (noAnswerError) Error() string { return "the schema registry doesn't answer" }
func (noAnswerError) Unwrap() error { return broker.ErrUnavailable }
