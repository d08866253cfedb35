package main

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"sync"
	"time"

	"go.opentelemetry.io/otel"

	"github.com/waybill-go/waybill/await"
	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/telemetry"
)

// answers waits for the warehouse's answer to each open order.
//
// The database says what is open, and each row has a cursor that lies before
// its answer. So any wait can be dropped: the next sweep resumes it, and finds
// the answer again. That one rule covers a restart, a dead replica, a matcher's
// failure, and a database that was down when the answer came.
type answers struct {
	hub     *await.Hub
	matcher matchers.Matcher
	db      *store
	tel     *telemetry.Telemetry

	waiters   sync.Map // by order number: *await.Waiter
	followers sync.WaitGroup
}

func openAnswers(ctx context.Context, b broker.Broker, topic string, matcher matchers.Matcher, db *store, tel *telemetry.Telemetry) (*answers, error) {
	hub, err := await.Open(ctx, b, await.Config{
		Topics: []string{topic}, Key: await.ByXPath("/OrderStatus/@OrderNo", nil),
		// An answer stands alone, and stopping at a gap would only hide the ones behind it.
		AcceptGap: true,
	})
	return &answers{hub: hub, matcher: tel.Matcher("answer", matcher), db: db, tel: tel}, err
}

// expect begins a wait at a cursor. The zero Cursor is now.
func (a *answers) expect(no string, from await.Cursor) (*await.Waiter, error) {
	return a.hub.Register(await.Wait{Key: no, Matcher: a.matcher, Args: no, From: from})
}

// follow records the waiter's answer when it comes.
func (a *answers) follow(no string, waiter *await.Waiter) {
	if _, followed := a.waiters.LoadOrStore(no, waiter); followed {
		waiter.Cancel()
		return
	}
	a.followers.Go(func() {
		defer a.waiters.Delete(no)
		reply, err := waiter.Wait(context.Background())
		if err == nil {
			err = a.record(no, reply)
		}
		if err != nil && !errors.Is(err, broker.ErrClosed) {
			slog.Error("the next sweep resumes this wait", "order", no, "error", err)
		}
	})
}

func (a *answers) record(no string, reply await.Reply) error {
	ctx, cancel := context.WithTimeout(a.tel.Extract(context.Background(), &reply.Message), grace)
	defer cancel()
	ctx, span := otel.Tracer("orderadapter").Start(ctx, "record answer")
	defer span.End()

	var answer outcome
	if json.Unmarshal(reply.Payload, &answer) != nil || answer.State == "" {
		return errors.New(`the matcher's payload isn't JSON with a "state"`)
	}
	return a.db.settle(ctx, no, answer)
}

// sweepEvery sweeps now, and then at each interval. It ends with the hub, so
// that the service is restarted rather than left deaf.
func (a *answers) sweepEvery(ctx context.Context, interval time.Duration) error {
	for {
		if err := a.sweep(ctx); err != nil && ctx.Err() == nil {
			slog.Error("sweeping the open orders", "error", err)
		}
		select {
		case <-time.After(interval):
		case <-a.hub.Done():
			return a.hub.Health().LastError
		case <-ctx.Done():
			return nil
		}
	}
}

// sweep resumes the open orders that have no wait, and saves how far the others
// have got, which leaves less to read again after a restart.
func (a *answers) sweep(ctx context.Context) error {
	open, err := a.db.open(ctx)
	if err != nil {
		return err
	}
	progress := map[string]await.Cursor{}
	for no, saved := range open {
		if waiter, followed := a.waiters.Load(no); followed {
			progress[no] = waiter.(*await.Waiter).Cursor()
			continue
		}
		waiter, err := a.expect(no, saved)
		if err != nil {
			return err
		}
		a.follow(no, waiter)
	}
	return a.db.saveCursors(ctx, progress)
}

// close ends the waits, and lets the answers that have come be recorded.
func (a *answers) close(ctx context.Context) error {
	defer a.followers.Wait()
	return a.hub.Close(ctx)
}
