package services

import (
	"context"
	"sync/atomic"

	"github.com/waybill-go/waybill/internal/wait"
	"github.com/waybill-go/waybill/sender"
)

// A lazyTransactions is the sender.Transactions of one transactional id. It is opened on first use,
// and again until that succeeds, since the cluster may be down at first.
type lazyTransactions struct {
	broker *lazyBroker
	cfg    sender.TxConfig

	opening wait.Mutex
	opened  atomic.Pointer[sender.Transactions]
}

// open returns the Transactions, and connects and opens it if need be.
func (t *lazyTransactions) open(ctx context.Context) (*sender.Transactions, error) {
	err := t.opening.Do(ctx, func() error {
		if t.opened.Load() != nil {
			return nil
		}
		if _, err := t.broker.connect(ctx); err != nil {
			return err
		}
		transactions, err := sender.NewTransactions(ctx, t.broker, t.cfg)
		t.opened.Store(transactions)
		return err
	})
	return t.opened.Load(), err
}

// close doesn't wait for an open call that is still running. Closing the broker ends that.
func (t *lazyTransactions) close(ctx context.Context) error {
	if transactions := t.opened.Load(); transactions != nil {
		return transactions.Close(ctx)
	}
	return nil
}
