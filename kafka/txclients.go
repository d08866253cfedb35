package kafka

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/waybill-go/waybill/internal/wait"
)

// txLinger is the least linger in a transaction. Each request that reaches new partitions must first wait for
// the coordinator, so fewer requests are faster. It adds no latency: Commit ends the linger, and no reader
// sees a message before that.
const txLinger = time.Millisecond

// txClients are the two franz-go clients behind one producer id: the producer's, and one for the requests that
// we make ourselves. A renewal replaces both.
type txClients struct {
	*producer
	raw *client
	// owner is the producer id and epoch that the coordinator last named for the transactional id.
	owner atomic.Pointer[kmsg.DescribeTransactionsResponseTransactionState]
}

// openTxClients takes the transactional id, and so fences any other producer that has it.
func openTxClients(ctx context.Context, cfg Config, id string, timeout time.Duration) (*txClients, error) {
	p, err := newProducer(cfg.forTransactions(), kgo.TransactionalID(id), kgo.TransactionTimeout(timeout),
		kgo.ConcurrentTransactionsBackoff(2*time.Millisecond), kgo.ProducerLinger(max(cfg.Linger, txLinger)))
	if err != nil {
		return nil, err
	}
	c := &txClients{producer: p}
	if c.raw, err = newRawClient(cfg, p); err != nil {
		return nil, errors.Join(err, p.close(ctx))
	}
	// On a new cluster this fails until the server has created its topic for transactions.
	if err := retryCoordinator(ctx, func() error { _, _, err := p.client.ProducerID(ctx); return err }, kerr.IsRetriable); err != nil {
		return nil, errors.Join(classify(err), c.close(ctx))
	}
	return c, nil
}

// forTransactions turns idempotence and acks from all replicas back on, since transactions need both.
func (c Config) forTransactions() Config {
	if c.DisableIdempotence {
		c.Acks, c.DisableIdempotence, c.Retries = AllReplicas, false, nil
	}
	return c
}

// refreshOwner asks the coordinator who has the id. If the id has expired, the last answer is kept.
func (c *txClients) refreshOwner(ctx context.Context, id string) error {
	request := kmsg.NewPtrDescribeTransactionsRequest()
	request.TransactionalIDs = []string{id}
	response, err := request.RequestWith(ctx, c.raw)
	if err != nil {
		return err
	}
	if len(response.TransactionStates) != 1 {
		return errors.New("the coordinator's reply leaves out the id")
	}
	state := &response.TransactionStates[0]
	switch state.ErrorCode {
	case 0:
		c.owner.Store(state)
	case kerr.TransactionalIDNotFound.Code:
		return nil
	}
	return kerr.ErrorForCode(state.ErrorCode)
}

func (c *txClients) close(ctx context.Context) error {
	err := c.producer.close(ctx)
	c.raw.close(ctx)
	return err
}

// retryCoordinator calls try until it succeeds, again rejects its error, or ctx ends. The first pauses are short, because
// a transaction's coordinator is mostly ready within a millisecond or two.
func retryCoordinator(ctx context.Context, try func() error, again func(error) bool) error {
	for pause := time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		err := try()
		if err == nil || !again(err) {
			return err
		}
		if late := wait.Sleep(ctx, pause); late != nil {
			return fmt.Errorf("%w: %w", late, err)
		}
	}
}
