package services

import (
	"context"
	"sync/atomic"

	"github.com/waybill-go/waybill/internal/wait"
	"github.com/waybill-go/waybill/sender"
)

// A pool is the transactions of one id, which it takes once the cluster can be reached.
type pool struct {
	link *link
	cfg  sender.TxConfig

	opening      wait.Mutex
	transactions atomic.Pointer[sender.Transactions]
}

func (p *pool) open(ctx context.Context) (*sender.Transactions, error) {
	err := p.opening.Do(ctx, func() error {
		if p.transactions.Load() != nil {
			return nil
		}
		if _, err := p.link.connect(ctx); err != nil {
			return err
		}
		transactions, err := sender.NewTransactions(ctx, p.link, p.cfg)
		p.transactions.Store(transactions)
		return err
	})
	return p.transactions.Load(), err
}

// close leaves a pool that is still being opened to the link, whose closing ends it.
func (p *pool) close(ctx context.Context) error {
	if transactions := p.transactions.Load(); transactions != nil {
		return transactions.Close(ctx)
	}
	return nil
}
