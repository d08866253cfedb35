package inbox_test

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/consumer/inbox"
	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

func stuck(f *fixture, r replica, why string) (s broker.Stuck) {
	f.Helper()
	expect.Eventually(f, "Health says "+why, func() bool {
		for _, s = range r.Health().Stuck {
			if s.Err != nil && strings.Contains(s.Err.Error(), why) && s.Attempts > 3 {
				return true
			}
		}
		return false
	})
	return s
}

func TestWhenNearlyEverythingFailsTheTopicIsNotDrainedIntoTheTable(t *testing.T) {
	f := onSQLite(t)
	f.cfg.Backoff, f.cfg.MaxBackoff, f.cfg.Logger = 200*time.Millisecond, 200*time.Millisecond, slog.New(slog.DiscardHandler)
	all := events(2, keys("k", 200)...)
	f.put(0, all...)
	var healthy atomic.Bool
	r := f.run(func(ctx context.Context, tx *sql.Tx, d consumer.Delivery) error {
		if healthy.Load() || d.Offset%20 == 19 {
			return f.apply(ctx, tx, d)
		}
		return errNoStock
	})
	s := stuck(f, r, "nearly every message fails")
	expect.Equal(t, errors.Is(s.Err, errNoStock), true)
	f.fewAreStored(40)
	healthy.Store(true)
	f.applies(all...)
	f.keeps(0, 0)
	expect.Eventually(t, "nothing is stuck", func() bool { return len(r.Health().Stuck) == 0 })
}

func TestALongRunOfBadMessagesIsNoOutageOnceGoodOnesFollow(t *testing.T) {
	f := onSQLite(t)
	f.cfg.Logger = slog.New(slog.DiscardHandler)
	bad := events(1, keys("bad", 70)...)
	f.fail(bad...)
	f.put(0, bad...)
	stuck(f, f.run(f.apply), "nearly every message fails")
	good := events(1, keys("good", 5)...)
	f.put(0, good...)
	f.applies(good...)
	f.keeps(70, 0)
}

func TestWithoutTheOutageRuleWhateverFailsIsParked(t *testing.T) {
	f := onSQLite(t)
	f.cfg.NoOutageRule, f.cfg.Logger = true, slog.New(slog.DiscardHandler)
	bad := events(1, keys("bad", 70)...)
	f.fail(bad...)
	f.put(0, bad...)
	f.run(f.apply)
	f.keeps(70, 0)
}

func down(context.Context, *sql.Tx, consumer.Delivery) error { return errNoStock }

func (f *fixture) fewAreStored(limit int64) {
	f.Helper()
	if s := f.stats(); s.Parked+s.Held > limit {
		f.Errorf("%d are parked and %d held", s.Parked, s.Held)
	}
}

func TestWhatIsNoSignOfHealthEndsNoOutage(t *testing.T) {
	for name, prepare := range map[string]func(*fixture) inbox.Handler{
		"messages that the matcher skips": func(f *fixture) inbox.Handler {
			f.cfg.Matcher = matchers.Func(func(m *broker.Message, _ struct{}) (matchers.Verdict, error) {
				return matchers.Verdict{Match: m.Offset%2 == 0}, nil
			})
			return down
		},
		"one success at the end": func(*fixture) inbox.Handler {
			return func(_ context.Context, _ *sql.Tx, d consumer.Delivery) error {
				if d.Offset == 399 {
					return nil
				}
				return errNoStock
			}
		},
		"a recovery that doesn't last": func(*fixture) inbox.Handler {
			var left atomic.Int64
			var recovery sync.Once
			return func(_ context.Context, _ *sql.Tx, d consumer.Delivery) error {
				if d.Offset == 399 { // a probe
					recovery.Do(func() { left.Store(45) })
				}
				if left.Add(-1) < 0 {
					return errNoStock
				}
				return nil
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := onSQLite(t)
			f.cfg.Logger = slog.New(slog.DiscardHandler)
			f.put(0, events(1, keys("k", 400)...)...)
			stuck(f, f.run(prepare(f)), "nearly every message fails")
			f.fewAreStored(70)
		})
	}
}

func TestAnOutageDoesNotDrainATopicOfFewKeysEither(t *testing.T) {
	for name, keyed := range map[string]bool{"three keys": true, "no keys": false} {
		t.Run(name, func(t *testing.T) {
			f := onSQLite(t)
			f.cfg.Logger, f.cfg.MaxBatch = slog.New(slog.DiscardHandler), 100
			messages := f.messages(0, events(500, "a", "b", "c")...)
			for i := 0; i < len(messages) && !keyed; i++ {
				messages[i].Key = nil
			}
			testbed.Put(t, f.broker, messages...)
			f.fail("a.0", "b.0", "c.0")
			stuck(f, f.run(f.apply), "nearly every message fails")
			f.fewAreStored(1300)
			f.put(0, "d.0")
			f.applies("d.0")
		})
	}
}

func TestPermanentErrorsAreNoOutage(t *testing.T) {
	f := onSQLite(t)
	f.cfg.Logger = slog.New(slog.DiscardHandler)
	f.put(0, events(1, keys("bad", 50)...)...)
	f.run(func(context.Context, *sql.Tx, consumer.Delivery) error { return consumer.Permanent(errNoStock) })
	f.keeps(50, 0)
}
