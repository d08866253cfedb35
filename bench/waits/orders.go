package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/waybill-go/waybill/bench/internal/effects"
	"github.com/waybill-go/waybill/bench/internal/rig"
)

const (
	// callers is how many goroutines start waits at once, on every side.
	callers = 16
	// timeout is how long an order waits for its reply.
	timeout = 72 * time.Hour
)

// An order has one wait, and one upsert when that ends.
type order int32

// newOrders returns n orders, numbered from first.
func newOrders(first order, n int) []order {
	orders := make([]order, n)
	for i := range orders {
		orders[i] = first + order(i)
	}
	return orders
}

func (o order) key() string { return fmt.Sprintf("Y%08d", o) }

func orderOf(key string) order { return order(rig.Must(strconv.ParseInt(key[1:], 10, 32))) }

// reply is 200 bytes.
func (o order) reply() string { return fmt.Sprintf("%-200s", "confirmed "+o.key()) }

// An upsert writes the effects of orders whose waits have ended.
type upsert func(ctx context.Context, tx pgx.Tx, orders ...order) error

func upsertEach(ctx context.Context, tx pgx.Tx, orders ...order) error {
	for _, o := range orders {
		if _, err := tx.Exec(ctx, effects.Upsert, int32(o), 1); err != nil {
			return err
		}
	}
	return nil
}

func upsertTogether(ctx context.Context, tx pgx.Tx, orders ...order) error {
	keys, seqs := make([]int32, len(orders)), make([]int32, len(orders))
	for i, o := range orders {
		keys[i], seqs[i] = int32(o), 1
	}
	_, err := tx.Exec(ctx, effects.UpsertMany, keys, seqs)
	return err
}

// inParallel shares the orders among goroutines, in groups of a size, and returns when all are done.
func inParallel(goroutines int, orders []order, size int, do func([]order) error) {
	var (
		wg     sync.WaitGroup
		next   atomic.Int64
		groups = slices.Collect(slices.Chunk(orders, size))
	)
	for range goroutines {
		wg.Go(func() {
			for i := next.Add(1); i <= int64(len(groups)); i = next.Add(1) {
				rig.OK(do(groups[i-1]))
			}
		})
	}
	wg.Wait()
}

// until asks at each interval, and ends the program if what it waits for doesn't come.
func until(what string, interval time.Duration, done func() bool) {
	for start := time.Now(); !done(); time.Sleep(interval) {
		if time.Since(start) > rig.Patience {
			rig.OK(fmt.Errorf("gave up waiting until %s", what))
		}
	}
}

// untilTrue is until for a query. It asks seldom, to leave the database to the work.
func untilTrue(pool *pgxpool.Pool, query string, args ...any) {
	until(query, 10*time.Millisecond, func() (done bool) {
		rig.OK(pool.QueryRow(ctx, query, args...).Scan(&done))
		return done
	})
}
