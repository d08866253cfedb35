// Command withservers starts real servers on loopback, runs a command with
// their addresses in its environment, and stops them.
//
//	withservers COMMAND [ARG...]
//
// $WAYBILL_TEST_BROKERS lists a URL for each backend that has a server, with
// spaces between them.
package main

import (
	"context"
	"errors"
	"log"
	"maps"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/waybill-go/waybill/test/kafkaserver"
	"github.com/waybill-go/waybill/test/testbed"
)

func main() {
	log.SetFlags(0)
	if err := run(os.Args[1:]); err != nil {
		log.Fatal("withservers: ", err)
	}
}

func run(args []string) error {
	if len(args) == 0 {
		return errors.New("no command")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	dir, err := os.MkdirTemp("", "waybill-servers-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	awaitRegistry, stopRegistry := startRegistry(ctx, dir)
	defer stopRegistry()

	kafka, err := kafkaserver.Start(ctx, dir)
	if err != nil {
		return err
	}
	defer kafka.Kill()
	env := []string{
		testbed.KafkaEnv + "=" + kafka.URL(),
		testbed.KafkaMutualEnv + "=" + kafka.MutualURL(),
		testbed.KafkaLoginEnv + "=" + kafka.LoginURL(),
	}
	brokers := []string{kafka.URL(), "kafkago://" + kafka.Open}

	iggy, stopIggy, err := startIggy(ctx, dir)
	defer stopIggy()
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(iggy)) {
		env, brokers = append(env, name+"="+iggy[name]), append(brokers, iggy[name])
	}
	env = append(env, "WAYBILL_TEST_BROKERS="+strings.Join(brokers, " "))

	databases, stopDatabases, err := startDatabases(ctx)
	defer stopDatabases()
	if err != nil {
		return err
	}
	registry, err := awaitRegistry()
	if err != nil {
		return err
	}
	env = slices.Concat(env, databases, registry)

	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = append(os.Environ(), env...), os.Stdin, os.Stdout, os.Stderr
	return cmd.Run()
}
