package consumer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/waybill-go/waybill/broker"
)

// readToEnd calls use for each batch, until it returns false or a batch is empty.
func readToEnd(ctx context.Context, b broker.Broker, cfg Config, use func(*Batch) (more bool, err error)) (err error) {
	cfg.Batch = Limits{MaxMessages: 2000, MaxBytes: 8 << 20, Timeout: new(time.Duration(0))}
	c, err := Open(ctx, b, cfg)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, runWithGrace(ctx, c.Close)) }()
	for {
		batch, err := c.Poll(ctx)
		if err != nil {
			return err
		}
		if more, err := use(batch); !more || err != nil || batch.Stop == CaughtUp && len(batch.Messages) == 0 {
			return err
		}
		if len(batch.Messages) == 0 {
			return fmt.Errorf("%w: it stopped delivering before the end of the topic", broker.ErrUnavailable)
		}
	}
}

// recordsFrom is the Start of a consumer that also gets a redrive's records.
type recordsFrom struct{ Start }

// scanRecords calls use for the records of version 2 in p from an offset on, until it returns false.
func scanRecords(ctx context.Context, b broker.Broker, p broker.Partition, from int64, use func(info recordInfo, value []byte) bool) error {
	cfg := Config{
		Topics: []string{p.Topic}, Partition: &p.ID, From: recordsFrom{FromOffset(from)},
		AcceptGap: true, Logger: slog.New(slog.DiscardHandler), // the caller reports what is missing
	}
	return readToEnd(ctx, b, cfg, func(batch *Batch) (bool, error) {
		for i := range batch.Messages {
			m := &batch.Messages[i]
			if header, _ := m.Header(deadLetterHeader); bytes.HasPrefix(header, []byte(`{"version":1,`)) {
				continue // spares parsing most messages
			}
			if info, err := parseRecord(m); err == nil && !use(info, m.Value) {
				return false, nil
			}
		}
		return batch.Stop != CaughtUp, nil
	})
}
