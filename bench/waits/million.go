package main

import (
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/waybill-go/waybill/bench/internal/ratio"
	"github.com/waybill-go/waybill/bench/internal/rig"
	"github.com/waybill-go/waybill/broker"
)

const (
	// wave is how many waits the small side has open, and how many either side completes at a time.
	wave = 1000
	// backlog is how many replies a replica finds in the second row of memory.
	backlog = 100_000
	// A round has so many waves, or so many restarts.
	waves, restarts = 10, 10
)

var manyOpen = flag.Int("open", 1_000_000, "how many waits the large side has open")

// A stock is a service that keeps a number of waits open, by starting one for each that has ended.
type stock struct {
	*waybillService
	size   int
	open   []order
	next   order
	random *rand.Rand
}

func compareSizes(b broker.Broker, postgres *rig.Postgres) {
	prefix := fmt.Sprintf("With %d waits open: ", *manyOpen)
	startUp, complete := prefix+"starting up", prefix+"completing"
	calm, behind := prefix+"peak memory, calm", prefix+"peak memory, backlog"
	if !slices.ContainsFunc([]string{startUp, complete, calm, behind}, ratio.Wanted) {
		return
	}
	if *manyOpen < wave {
		log.Fatalf("-open must be at least %d", wave)
	}
	start := time.Now()
	large := newStock(b, postgres, *manyOpen)
	defer large.close()
	fmt.Printf("  starting them took %.0f s\n", time.Since(start).Seconds())
	small := newStock(b, postgres, wave)
	defer small.close()

	compare := func(work string, times int, measure func(*stock) float64) {
		ratio.Compare(work, ratio.Target{Speed: 0.8}, large.side("Waybill", times, measure), small.side(fmt.Sprint(wave, " open"), times, measure))
	}
	compare(startUp, restarts, (*stock).restart)
	compare(complete, waves, (*stock).completeWave)
	large.measureMemory(calm, wave, postgres)
	large.measureMemory(behind, min(backlog, *manyOpen), postgres)
}

func newStock(b broker.Broker, postgres *rig.Postgres, n int) *stock {
	s := &stock{waybillService: newWaybill(b, postgres, 1, together), size: n, random: rand.New(rand.NewPCG(1, 1))}
	s.restock()
	// A million orders come over days, so autovacuum would have been by, and not be due in the first round.
	rig.Must(s.Pool.Exec(ctx, `VACUUM ANALYZE waybill_waits`))
	return s
}

// side gives the mean of a measure that is taken so many times.
func (s *stock) side(name string, times int, measure func(*stock) float64) ratio.Side {
	return ratio.Side{Name: name, Run: func() (float64, error) {
		var sum float64
		for range times {
			sum += measure(s)
		}
		s.restock()
		return sum / float64(times), s.check()
	}}
}

// restart times a new replica until it has handled a reply that came while none ran.
func (s *stock) restart() float64 {
	s.stop()
	s.reply(s.take(1))
	start := time.Now()
	s.run()
	s.awaitReplied(1)
	return ratio.Since(start, 1)
}

func (s *stock) completeWave() float64 {
	s.restock()
	return timed(s, service.complete, s.take(wave))
}

// take picks open waits at random, so that the large side's are all over its table.
func (s *stock) take(n int) []order {
	taken := make([]order, n)
	for i := range taken {
		pick, last := s.random.IntN(len(s.open)), len(s.open)-1
		taken[i], s.open[pick] = s.open[pick], s.open[last]
		s.open = s.open[:last]
	}
	return taken
}

func (s *stock) restock() { s.prepare(s.add(s.size - len(s.open))) }

// add returns new orders, whose waits the caller must start.
func (s *stock) add(n int) []order {
	orders := newOrders(s.next, n)
	s.open, s.next = append(s.open, orders...), s.next+order(n)
	return orders
}

func (s *stock) check() error {
	if open := rig.Must(s.waits.Stats(ctx))[kindName].Open; open != int64(len(s.open)) {
		return fmt.Errorf("%d waits are open, not %d", open, len(s.open))
	}
	return s.Check(int(s.next)-len(s.open), 1)
}
