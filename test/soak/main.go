// Command soak keeps a steady load on Apache Kafka, and fails unless its own
// heap and goroutines stay flat. Run it from the root of the checkout.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/waybill-go/waybill/internal/wait"
	"github.com/waybill-go/waybill/test/kafkaserver"
)

const samplesPerRun = 60

func main() {
	duration := flag.Duration("for", 10*time.Minute, "how long the load lasts")
	rate := flag.Int("rate", 300, "orders a second")
	flag.Parse()
	log.SetFlags(log.Ltime)
	if err := run(*duration, *rate); err != nil {
		log.Fatal("soak: FAILED: ", err)
	}
}

func run(duration time.Duration, rate int) error {
	if duration <= 0 || rate <= 0 {
		return errors.New("-for and -rate must be above 0")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	dir, err := os.MkdirTemp("", "waybill-soak-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	server, err := kafkaserver.Start(ctx, dir)
	if err != nil {
		return err
	}
	defer server.Kill()
	l, err := newLoad(ctx, server.URL())
	if err != nil {
		return err
	}

	var samples []sample
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error { return l.answer(ctx) })
	tasks.Go(func() error { return l.order(ctx, rate) })
	tasks.Go(func() error {
		defer stop()
		for range samplesPerRun {
			if err := wait.Sleep(ctx, duration/samplesPerRun); err != nil {
				return err
			}
			s := measure(int(l.confirmed.Load()))
			samples = append(samples, s)
			log.Print(s)
		}
		return nil
	})
	if err := errors.Join(tasks.Wait(), l.close()); err != nil {
		return err
	}

	early, late, err := compare(samples, int(duration.Seconds()*float64(rate)))
	if err != nil {
		return err
	}
	log.Printf("soak: ok: from %s to %s; a leak of %d bytes an order would have shown",
		early, late, 1+heapSlack/max(late.confirmed-early.confirmed, 1))
	return nil
}
