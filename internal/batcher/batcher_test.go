package batcher_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/batcher"
	"github.com/waybill-go/waybill/internal/wait"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

const (
	roundTrip = time.Millisecond
	timeout   = time.Minute
	refresh   = time.Second
)

var errLost = fmt.Errorf("%w: %w", broker.ErrOutcomeUnknown, broker.ErrUnavailable)

// A rig is a Batcher and its server, on the clock of a synctest bubble. A message is a number.
type rig struct {
	*batcher.Batcher
	mu       sync.Mutex
	nodes    []int
	lookup   error
	failures []error // for the next batches
	silent   bool
	requests [][]int // the sizes of their batches
	logs     map[int32][]int
	results  map[int][]error
}

func newRig(nodes []int, change func(*batcher.Config)) *rig {
	r := &rig{nodes: nodes, logs: map[int32][]int{}, results: map[int][]error{}}
	cfg := batcher.Config{
		Lookup: r.lookUp, Send: r.store, Hash: broker.Murmur2.Partition, Size: func(m *broker.Message) int { return 10 + len(m.Key) },
		MaxMessageBytes: 100, MaxBatchBytes: 50, MaxRequestBytes: 80, MaxBatches: 3, MaxInFlight: 1,
		DeliveryTimeout: timeout, RefreshInterval: refresh,
	}
	if change != nil {
		change(&cfg)
	}
	r.Batcher = batcher.New(cfg)
	return r
}

func run(t *testing.T, nodes []int, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) { test(t, testbed.Closing(t, newRig(nodes, nil))) })
}

func (r *rig) set(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}

func (r *rig) lookUp(ctx context.Context, _ string) (nodes []int, err error) {
	r.set(func() { nodes, err = r.nodes, r.lookup })
	return nodes, errors.Join(err, wait.Sleep(ctx, roundTrip))
}

func (r *rig) store(ctx context.Context, node int, batches []batcher.Batch) {
	var silent bool
	r.set(func() {
		var sizes []int
		for i := range batches {
			batch := &batches[i]
			sizes = append(sizes, len(batch.Messages))
			if len(r.failures) > 0 {
				batch.Err, r.failures = r.failures[0], r.failures[1:]
			}
			if r.nodes[batch.Partition.ID] != node {
				batch.Err = broker.ErrUnavailable
			}
			silent = r.silent
			if silent {
				batch.Err = errLost
			}
			for _, m := range batch.Messages {
				if n, _ := strconv.Atoi(string(m.Value)); broker.OutcomeOf(batch.Err) != broker.NotStored {
					r.logs[m.Partition] = append(r.logs[m.Partition], n)
				}
			}
		}
		r.requests = append(r.requests, sizes)
	})
	_ = wait.Sleep(ctx, roundTrip)
	if silent {
		<-ctx.Done()
	}
}

func (r *rig) send(partition int32, numbers ...int) {
	for _, n := range numbers {
		m := &broker.Message{Topic: "t", Value: []byte(strconv.Itoa(n))}
		r.Produce(m, broker.Route{Partition: &partition}, func(err error) { r.set(func() { r.results[n] = append(r.results[n], err) }) })
	}
}

// after lets time pass, and then everything come to rest.
func after(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (r *rig) expect(t *testing.T, n int, outcome broker.Outcome, causes ...error) {
	t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	expect.Equal(t, len(r.results[n]), 1)
	expect.Equal(t, broker.OutcomeOf(r.results[n][0]), outcome)
	expect.Is(t, r.results[n][0], causes...)
}

func TestALoneMessageTakesOneRoundTripAndTheRestPileUp(t *testing.T) {
	run(t, []int{0, 0, 0}, func(t *testing.T, r *rig) {
		r.send(0, 0)
		after(2 * roundTrip) // with the look-up
		r.send(0, 1)
		synctest.Wait()
		r.send(1, 2, 3, 4, 5, 6, 7)
		r.send(2, 8, 9, 10, 11)
		after(roundTrip)
		r.expect(t, 1, broker.Stored)
		after(refresh)
		expect.Equal(t, r.requests, [][]int{{1}, {1}, {5, 3}, {1, 1}})
	})
}

func TestOnlyWhatCertainlyFailedIsTriedAgain(t *testing.T) {
	run(t, []int{0}, func(t *testing.T, r *rig) {
		r.failures = []error{broker.ErrUnavailable, broker.ErrUnavailable, nil, errLost}
		r.send(0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10)
		after(refresh)
		r.expect(t, 4, broker.Stored)
		r.expect(t, 9, broker.Unknown)
		r.expect(t, 10, broker.NotStored, broker.ErrUnavailable)
		r.send(0, 11)
		after(refresh)
		expect.Equal(t, r.logs[0], []int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 11})
	})
}

func TestAMessageThatWaitsForALookUpDoesNotOvertakeAFailure(t *testing.T) {
	run(t, []int{0}, func(t *testing.T, r *rig) {
		r.failures = []error{broker.ErrAuth}
		r.send(0, 0)
		after(roundTrip * 3 / 2)
		r.send(7, 1)
		r.send(0, 2)
		after(refresh)
		r.expect(t, 1, broker.NotStored, broker.ErrUnknownPartition)
		r.expect(t, 2, broker.NotStored, broker.ErrAuth)
	})
}

func TestNewPartitionsAndLeadersAreFound(t *testing.T) {
	run(t, []int{0}, func(t *testing.T, r *rig) {
		r.send(0, 0)
		after(10 * roundTrip)
		r.nodes = []int{1}
		r.send(0, 1)
		after(100 * roundTrip)
		r.nodes = []int{1, 2}
		r.send(1, 2)
		after(timeout)
		expect.Equal(t, r.logs, map[int32][]int{0: {0, 1}, 1: {2}})

		// After a silence, not even the first key is placed by the old count.
		r.nodes = make([]int, 100)
		m := &broker.Message{Topic: "t", Key: []byte("Y1001")}
		r.Produce(m, broker.Route{}, func(error) {})
		after(refresh)
		expect.Equal(t, m.Partition, broker.Murmur2.Partition(m.Key, 100))
	})
}

func TestRefusals(t *testing.T) {
	run(t, []int{0}, func(t *testing.T, r *rig) {
		var err error
		r.Produce(&broker.Message{Topic: "t", Key: make([]byte, 91)}, broker.Route{}, func(e error) { err = e })
		expect.Is(t, err, broker.ErrTooLarge)
		r.lookup = broker.ErrUnknownTopic
		r.send(0, 0)
		after(10 * roundTrip)
		r.expect(t, 0, broker.NotStored, broker.ErrUnknownTopic)

		r.lookup = nil
		r.Produce(&broker.Message{Topic: "t", Key: make([]byte, 90)}, broker.Route{}, func(e error) { err = e })
		after(10 * roundTrip)
		expect.OK(t, err) // above the limits of a batch, so it went alone
	})
}

func TestAnOutageEndsAtTheDeliveryTimeout(t *testing.T) {
	for outcome, breakIt := range map[string]func(*rig){
		"look-up": func(r *rig) { r.lookup = broker.ErrUnavailable },
		"send": func(r *rig) {
			for range 1000 {
				r.failures = append(r.failures, broker.ErrUnavailable)
			}
		},
	} {
		t.Run(outcome, func(t *testing.T) {
			run(t, []int{0}, func(t *testing.T, r *rig) {
				breakIt(r)
				r.send(0, 0)
				after(timeout - refresh)
				r.set(func() { expect.Equal(t, len(r.results), 0) })
				after(refresh + roundTrip)
				r.expect(t, 0, broker.NotStored, broker.ErrUnavailable)
			})
		})
	}
}

func TestCloseKeepsItsDeadlineAndTellsTheOutcomesApart(t *testing.T) {
	run(t, []int{0}, func(t *testing.T, r *rig) {
		r.silent = true
		r.send(0, 0)
		after(10 * roundTrip)
		r.send(0, 1)
		start := time.Now()
		expect.Says(t, r.Close(expect.Within(t, refresh)), "2 messages unconfirmed")
		expect.Equal(t, time.Since(start), refresh)
		r.send(0, 2)
		r.expect(t, 0, broker.Unknown, broker.ErrClosed)
		r.expect(t, 1, broker.NotStored, broker.ErrClosed)
		r.expect(t, 2, broker.NotStored, broker.ErrClosed)
		expect.OK(t, r.Close(t.Context()))
	})
}

func TestACallbackCanSendAgain(t *testing.T) {
	run(t, []int{0}, func(t *testing.T, r *rig) {
		r.failures = []error{broker.ErrAuth}
		r.Produce(&broker.Message{Topic: "t"}, broker.Route{}, func(error) { r.send(0, 1) })
		after(refresh)
		r.expect(t, 1, broker.Stored)
	})
}

func TestWhateverFailsEachMessageHasOneTrueResultAndKeepsItsPlace(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		failures := rapid.SliceOfN(rapid.SampledFrom([]error{nil, nil, broker.ErrUnavailable, broker.ErrAuth, errLost}), 0, 20).Draw(t, "failures")
		partitions := rapid.SliceOfN(rapid.Int32Range(0, 4), 1, 80).Draw(t, "partitions") // there is no 4
		pauses := rapid.SliceOfN(rapid.SampledFrom([]time.Duration{0, 0, 0, roundTrip / 2, 2 * refresh}), 81, 81).Draw(t, "pauses")
		inFlight, patience := rapid.IntRange(1, 3).Draw(t, "in flight"), pauses[80]
		rapid.SyncTest(t, func(t *rapid.T) {
			r := newRig([]int{0, 0, 0, 1}, func(c *batcher.Config) { c.MaxInFlight = inFlight })
			r.failures = failures
			for n, partition := range partitions {
				r.send(partition, n)
				time.Sleep(pauses[n])
			}
			ctx, cancel := context.WithTimeout(context.Background(), patience)
			defer cancel()
			_ = r.Close(ctx)

			logged := map[int]bool{}
			for partition, log := range r.logs {
				for i, n := range log {
					logged[n] = true
					if partitions[n] != partition || i > 0 && n <= log[i-1] {
						t.Fatalf("partition %d holds %v", partition, log)
					}
				}
			}
			for n := range partitions {
				if results := r.results[n]; len(results) != 1 || logged[n] == (broker.OutcomeOf(results[0]) == broker.NotStored) {
					t.Fatalf("message %d has the results %v, and is in the log: %t", n, results, logged[n])
				}
			}
		})
	})
}
