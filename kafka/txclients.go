package kafka

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// txLinger gathers a transaction's messages, since each request that reaches new partitions
// waits for the coordinator. Commit ends the wait, and no reader sees a message before that.
const txLinger = time.Millisecond

// txClients are the clients that act for one producer id.
type txClients struct {
	*producer
	byHand *client
	// holder is the producer that the coordinator last named for the transactional id.
	holder atomic.Pointer[kmsg.DescribeTransactionsResponseTransactionState]
}

// openTxClients takes the transactional id, whoever holds it.
func openTxClients(ctx context.Context, cfg Config, id string, timeout time.Duration) (*txClients, error) {
	p, err := newProducer(cfg.forTransactions(), kgo.TransactionalID(id), kgo.TransactionTimeout(timeout),
		kgo.ConcurrentTransactionsBackoff(2*time.Millisecond), kgo.ProducerLinger(max(cfg.Linger, txLinger)))
	if err != nil {
		return nil, err
	}
	c := &txClients{producer: p}
	if c.byHand, err = newByHandClient(cfg, p); err != nil {
		return nil, errors.Join(err, p.close(ctx))
	}
	// A cluster's first transactional id waits for the topic that holds them.
	if err := retry(ctx, func() error { _, _, err := p.client.ProducerID(ctx); return err }, kerr.IsRetriable); err != nil {
		return nil, errors.Join(classify(err), c.close(ctx))
	}
	return c, nil
}

// forTransactions leaves out the settings that would weaken them.
func (c Config) forTransactions() Config {
	if c.DisableIdempotence {
		c.Acks, c.DisableIdempotence, c.Retries = AllReplicas, false, nil
	}
	return c
}

// refreshHolder leaves holder as it is if the coordinator has forgotten the id.
func (c *txClients) refreshHolder(ctx context.Context, id string) error {
	request := kmsg.NewPtrDescribeTransactionsRequest()
	request.TransactionalIDs = []string{id}
	response, err := request.RequestWith(ctx, c.byHand)
	if err != nil {
		return err
	}
	if len(response.TransactionStates) != 1 {
		return errors.New("the coordinator's reply leaves out the id")
	}
	state := &response.TransactionStates[0]
	switch state.ErrorCode {
	case 0:
		c.holder.Store(state)
	case kerr.TransactionalIDNotFound.Code:
		return nil
	}
	return kerr.ErrorForCode(state.ErrorCode)
}

func (c *txClients) close(ctx context.Context) error {
	err := c.producer.close(ctx)
	c.byHand.close(ctx)
	return err
}
