package outbox

import (
	"context"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/test/expect"
)

func TestPausesGrowUntilASendCutsThemShort(t *testing.T) {
	ctx, o := expect.Context(t), &Outbox{sql: new(statements), cfg: Config{MaxMessageBytes: 1000}}
	idler := turn{relay: &relay{Outbox: o, staged: make(chan struct{}, 1)}}
	o.listeners.Store("", idler.staged)
	expect.Equal(t, expect.Must(idler.idle(ctx, 2*time.Millisecond))(t), 3*time.Millisecond)

	p := parent[int]{o, func(context.Context, string, ...any) (int, error) { return 1, nil }}
	expect.OK(t, p.Stage(ctx, &broker.Message{Topic: "orders"}, broker.Route{}))
	expect.Equal(t, expect.Must(idler.idle(ctx, time.Hour))(t), shortestPause)
}
