package renew_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/kafka/internal/renew"
	"github.com/waybill-go/waybill/test/expect"
)

func TestACredentialIsReplacedEarlyAndKeptThroughAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache, fetches, down := renew.New[int](24*time.Hour), 0, false
		after := func(d time.Duration) (int, error) {
			time.Sleep(d)
			return cache.Get(t.Context(), func(context.Context) (int, time.Time, error) {
				fetches++
				if down {
					return 0, time.Time{}, renew.Outage("down")
				}
				return fetches, time.Now().Add(time.Hour), nil
			})
		}
		expect.Equal(t, expect.Must(after(0))(t), 1)
		expect.Equal(t, expect.Must(after(29*time.Minute))(t), 1)
		expect.Equal(t, expect.Must(after(time.Minute))(t), 2)
		down = true
		expect.Equal(t, expect.Must(after(59*time.Minute))(t), 2)
		for _, pause := range []time.Duration{time.Minute, 0} {
			_, err := after(pause)
			expect.Is(t, err, broker.ErrUnavailable)
			expect.Equal(t, fetches, 4)
		}
		down = false
		expect.Equal(t, expect.Must(after(time.Second))(t), 5)
	})
}

func TestASilentIssuerLeavesTimeToLogInWithTheOldCredential(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache := renew.New[string](time.Minute)
		expect.Must(cache.Get(t.Context(), func(context.Context) (string, time.Time, error) { return "old", time.Now().Add(time.Hour), nil }))(t)
		time.Sleep(time.Minute)
		ctx := expect.Within(t, 10*time.Second)
		got, err := cache.Get(ctx, func(ctx context.Context) (string, time.Time, error) {
			<-ctx.Done()
			return "", time.Time{}, renew.Outage("silent")
		})
		expect.Equal(t, []any{got, err, ctx.Err()}, []any{"old", nil, nil})
	})
}
