package fetcher

import (
	"context"
	"testing"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/test/expect"
)

// A slowRegistry needs a request for each offset. While one is waited for, all that have begun end.
type slowRegistry struct {
	begun, ended map[int64]bool
	waits, most  int
}

func (r *slowRegistry) Resolve(ctx context.Context, m *broker.Message) error {
	if r.ended[m.Offset] {
		return nil
	}
	r.begun[m.Offset] = true
	if ctx.Err() == nil {
		r.waits, r.most = r.waits+1, max(r.most, len(r.begun))
		r.begun, r.ended = map[int64]bool{}, r.begun
	}
	return ctx.Err()
}

func TestLookUpsRunSideBySide(t *testing.T) {
	var chunk broker.Chunk
	for offset := range int64(10 * (1 + aheadLookups)) {
		chunk.Messages = append(chunk.Messages, broker.Message{Offset: offset})
	}
	registry := &slowRegistry{begun: map[int64]bool{}}
	expect.Must((&resolver{registry: registry}).pass(t.Context(), chunk, new(broker.Fetched)))(t)
	expect.Equal(t, []int{registry.waits, registry.most}, []int{10, 1 + aheadLookups})
}
