package iggy

import (
	"context"
	"errors"
	"fmt"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/iggy/internal/transport"
)

// secure has the server write what it holds of p, before a position may pass
// that. It shows messages that are only in memory, and after a crash gives their
// offsets to new ones, which the position would skip.
func (b *Broker) secure(ctx context.Context, conn transport.Conn, p broker.Partition) error {
	if !b.flushes() {
		return nil
	}
	switch err := conn.Flush(ctx, p, b.cfg.Durability == Fsync); {
	case errors.Is(err, broker.ErrAuth):
		b.warnOfRight.Do(func() {
			b.cfg.Logger.Warn("iggy: without the right send_messages a reader can't flush, so a crash of the server can make it skip messages", "error", err)
		})
	case err != nil:
		return fmt.Errorf("flush: %w", err)
	}
	return nil
}

func (b *Broker) flushes() bool { return b.cfg.Durability != Memory && !b.server.Flushless() }
