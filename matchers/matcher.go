// Package matchers picks the messages that a caller waits for.
//
// Use a built-in matcher such as [Key], [Header], [JSONPath] or [XPath], or make one from a
// function with [Func]. [All], [Any] and [Not] combine matchers. Packages consumer and await
// run them, and package wasm loads one from a WebAssembly module.
package matchers

import (
	"context"
	"encoding/json"

	"github.com/waybill-go/waybill/broker"
)

// A Matcher gives each message one of three verdicts: no match, match, or
// error. It works on batches, so that a sandboxed matcher pays for one call and
// not for each message. Func makes one from a function of a single message.
type Matcher interface {
	// Match returns, in message order, a Hit for each message that matches or
	// fails. It returns an error only for a failure that isn't about one message:
	// ctx ended, the arguments are wrong, or the matcher is closed.
	//
	// Calls may overlap. Match neither changes nor keeps anything in req.
	Match(ctx context.Context, req Request) ([]Hit, error)
}

// A Request is a batch of messages to judge.
type Request struct {
	Messages []broker.Message
	// Args is one JSON value, or empty for none.
	Args json.RawMessage
	// First stops at the first hit: the messages after it aren't judged.
	First bool
}

// A Hit is a message that matched, or on which the matcher failed.
type Hit struct {
	Index   int    // in Request.Messages
	Payload []byte // what the matcher hands to the caller with a match, or nil
	Err     error  // nil for a match
}
