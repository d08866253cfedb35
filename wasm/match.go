package wasm

import (
	"bytes"
	"context"
	"fmt"

	"github.com/waybill-go/waybill/matchers"
)

var _ matchers.Matcher = (*Module)(nil)

// Match implements [matchers.Matcher]. A message on which the module traps or
// exceeds a limit is a Hit with an error, a [*LimitError] in the second case.
// That error starts with the first digits of the module's hash.
// If ctx ends, the module is stopped within milliseconds.
//
// A request without messages checks that the module accepts its arguments.
func (m *Module) Match(ctx context.Context, req matchers.Request) ([]matchers.Hit, error) {
	r := run{module: m, messages: req.Messages, args: req.Args, firstHit: req.First}
	if err := r.as(ctx, Matcher); err != nil {
		return nil, err
	}
	return r.hits, nil
}

// match records that message i matched.
func (r *run) match(i int, payload []byte) error {
	r.hits = append(r.hits, matchers.Hit{Index: i, Payload: bytes.Clone(payload)})
	r.next = i + 1
	r.payloadBytes += max(0, len(payload)-r.messages[i].Size())
	if limit := r.module.cfg.MaxMemoryBytes; r.payloadBytes > limit {
		return fmt.Errorf("the payloads of one request: %w", exceeded("MaxMemoryBytes", limit))
	}
	return nil
}
