package iggy

import (
	"context"
	"errors"
	"fmt"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/iggy/internal/transport"
)

// flushBeforeDelivery makes the server write a partition's buffered messages to disk. It must be
// called before any position moves past them.
//
// A poll also returns messages that are only in the server's memory. After a crash the server gives
// their offsets to new messages, which a position past them would skip.
func (b *Broker) flushBeforeDelivery(ctx context.Context, conn transport.Conn, p broker.Partition) error {
	if !b.needsFlush() {
		return nil
	}
	switch err := conn.Flush(ctx, p, b.cfg.Durability == Fsync); {
	case errors.Is(err, broker.ErrAuth):
		b.flushWarning.Do(func() {
			b.cfg.Logger.Warn("iggy: without the right send_messages a reader can't flush, so a crash of the server can make it skip messages", "error", err)
		})
	case err != nil:
		return fmt.Errorf("flush: %w", err)
	}
	return nil
}

// needsFlush reports whether flushes are both wanted and possible.
func (b *Broker) needsFlush() bool { return b.cfg.Durability != Memory && !b.server.LacksFlush() }
