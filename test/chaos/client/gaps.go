package client

import (
	"context"
	"errors"
	"log"
	"log/slog"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/test/chaos/history"
)

// A GapPolicy is what a client does about broker.ErrGap. With none, that is a crash.
type GapPolicy string

// The policies.
const (
	RecordGaps GapPolicy = "record" // stop at a gap, and open again to accept it
	HideGaps   GapPolicy = "hide"   // accept every gap, and tell nobody
)

// acceptFor leaves time to commit past a gap.
const acceptFor = 3 * time.Second

// runPastGaps does as an operator would. When play stops at a gap, it runs it with
// AcceptGap until that has been used, and then without again.
func (c *client) runPastGaps(ctx context.Context, runRole func(context.Context) error) error {
	for c.acceptGap = c.Gaps == HideGaps; ; c.acceptGap = !c.acceptGap {
		round, end := context.WithCancel(ctx)
		c.logger = nil
		if c.acceptGap && c.Gaps == RecordGaps {
			c.logger = slog.New(gapHandler{slog.Default().Handler(), func(gap *broker.GapError) {
				c.recordGap(history.Accepted, gap, 0)
				time.AfterFunc(acceptFor, end)
			}})
		}
		err := runRole(round)
		ended := round.Err() != nil
		end()
		if gap, found := errors.AsType[*broker.GapError](err); found && !c.acceptGap {
			log.Print(err)
			c.recordGap(history.Stopped, gap, 0)
		} else if !ended || ctx.Err() != nil {
			return err
		}
	}
}

func (c *client) recordGap(kind history.Kind, gap *broker.GapError, wait history.ID) {
	c.Record(history.Event{Kind: kind, Group: c.Group, Wait: wait, Gap: history.Range{Partition: gap.Partition.ID, From: gap.From, To: gap.To}})
}

// A gapHandler picks the accepted gaps from the warnings. Health has only the last one.
type gapHandler struct {
	slog.Handler
	accepted func(*broker.GapError)
}

func (h gapHandler) Handle(ctx context.Context, r slog.Record) error {
	attrs := map[string]any{}
	for attr := range r.Attrs {
		attrs[attr.Key] = attr.Value.Any()
	}
	if attrs["accepted"] == true {
		h.accepted(&broker.GapError{Partition: attrs["partition"].(broker.Partition), From: attrs["first"].(int64), To: attrs["last"].(int64) + 1})
	}
	return h.Handler.Handle(ctx, r)
}
