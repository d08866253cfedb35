// Command chaos runs Waybill's senders, consumers and waits on real brokers while
// it injects faults, and checks what happened. See docs/chaos.md.
//
// A plan (plan.go) lists clients and faults, and a trial (trial.go) carries it out. The
// clients are processes of package client, which record what they do in package history.
// Package check then compares that history with what the topics have held. The plans from
// outbox to inbox (inboxplan.go) and that of durable waits (waitsplan.go) also have
// a PostgreSQL (database.go), whose tables are checked. The pipe plan (pipeplan.go) has
// topics of outputs and of dead letters.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/waybill-go/waybill/test/chaos/client"
	"github.com/waybill-go/waybill/test/iggyserver"
)

const allPlans = "unsafe,safe,careless,log,unfenced,rivals,inbox,waits,pipe"

func main() {
	log.SetFlags(log.Ltime | log.Lmicroseconds)
	if len(os.Args) == 2 && os.Args[1] == clientArg {
		if err := client.Run(os.Stdin); err != nil {
			log.Fatal(err)
		}
		return
	}

	var c options
	on := flag.String("on", "", "the backends: kafka, kafkago, iggy, iggy+http (default all, or Kafka's without "+iggyserver.Program+" on PATH)")
	plans := flag.String("plans", allPlans, "the plans to run on each backend")
	flag.BoolVar(&c.short, "short", false, "the short form: other defaults for -messages, -faults, -rounds, -gap and -protocol")
	flag.StringVar(&c.protocol, "protocol", "", "the kafka backend's group protocol: classic, consumer or mixed (default classic, but mixed in a short run's safe plan)")
	flag.Uint64Var(&c.seed, "seed", 1, "picks the faults, their targets and their lengths")
	flag.IntVar(&c.messages, "messages", 1_000_000, "the least number of messages acknowledged in the safe plan, and applied in the inbox plan; the waits plan ends a tenth as many waits, and the pipe plan splits a quarter as many orders")
	flag.IntVar(&c.faults, "faults", 100, "the number of faults in the safe, inbox, waits and pipe plans")
	flag.IntVar(&c.rounds, "rounds", 3, "how often each fault strikes in the log plan")
	flag.DurationVar(&c.gap, "gap", 3*time.Second, "the least time between the starts of two faults")
	flag.Parse()
	if c.short {
		c.messages, c.faults, c.rounds, c.gap = 20_000, 2*len(processFaults), 1, 1500*time.Millisecond
		flag.Parse() // what is given wins
	}
	_, absent := exec.LookPath(iggyserver.Program)
	skipIggy := *on == "" && absent != nil
	if skipIggy {
		*on = "kafka,kafkago"
	}
	c.schemes, c.plans = strings.Split(cmp.Or(*on, "kafka,kafkago,iggy,iggy+http"), ","), strings.Split(*plans, ",")
	err := run(c)
	if skipIggy {
		log.Printf("*** SKIPPED: NO CHAOS ON IGGY: there is no %s on PATH ***", iggyserver.Program)
	}
	if err != nil {
		log.Fatal("chaos: FAILED: ", err)
	}
}

func (c options) validate() error {
	if c.messages <= 0 || c.faults <= 0 || c.rounds <= 0 || c.gap <= 0 {
		return errors.New("-messages, -faults, -rounds and -gap must be above 0")
	}
	if !slices.Contains([]string{"", classicProtocol, consumerProtocol, mixedProtocols}, c.protocol) {
		return fmt.Errorf("-protocol: unknown group protocol %q, want classic, consumer or mixed", c.protocol)
	}
	for _, scheme := range c.schemes {
		if !slices.ContainsFunc(serverKinds, func(p serverKind) bool { return slices.Contains(p.schemes, scheme) }) {
			return fmt.Errorf("-on: unknown backend %q, want kafka, kafkago, iggy or iggy+http", scheme)
		}
	}
	for _, name := range c.plans {
		if plansByName[name] == nil {
			return fmt.Errorf("-plans: unknown plan %q, want some of %s", name, allPlans)
		}
	}
	return nil
}

func run(c options) error {
	if err := c.validate(); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	dir, err := os.MkdirTemp("", "waybill-chaos-")
	if err != nil {
		return err
	}
	log.Printf("seed %d, files in %s", c.seed, dir)
	var group sync.WaitGroup
	errs := make([]error, len(serverKinds))
	for i, p := range serverKinds {
		group.Go(func() { errs[i] = c.run(ctx, p, dir) })
	}
	group.Wait()
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("%w\nthe seed is %d, and the history and the logs are in %s", err, c.seed, dir)
	}
	log.Print("chaos: ok")
	return os.RemoveAll(dir)
}
