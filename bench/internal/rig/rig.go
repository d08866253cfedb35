// Package rig connects the benchmarks to the real Kafka that make bench starts.
package rig

import (
	"context"
	"crypto/rand"
	"errors"
	"log"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/waybill-go/waybill/broker"
	_ "github.com/waybill-go/waybill/kafka" // the backend
)

// Partitions is the size of every benchmark's topic.
const Partitions = 6

// Patience is how long a round may take before its messages count as lost.
const Patience = 10 * time.Minute

// Must ends the program on an error in the set-up.
func Must[T any](value T, err error) T {
	OK(err)
	return value
}

// OK ends the program on an error in the set-up.
func OK(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// Background starts work, whose failure ends the program. stop ends it and waits.
func Background(work func(context.Context) error) (stop func()) {
	running, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	wg.Go(func() { OK(work(running)) })
	return func() { cancel(); wg.Wait() }
}

// Address is Kafka's host:port.
func Address() string {
	url := os.Getenv("WAYBILL_TEST_KAFKA")
	if url == "" {
		log.Fatal("this benchmark needs real Kafka in $WAYBILL_TEST_KAFKA: run make bench")
	}
	return strings.TrimPrefix(url, "kafka://")
}

// Broker connects Waybill with its default settings.
func Broker() broker.Broker {
	return Must(broker.Open(context.Background(), "kafka://"+Address()))
}

// Franz returns a franz-go client with Waybill's guarantees, and like it without compression.
func Franz(opts ...kgo.Opt) *kgo.Client { return Must(kgo.NewClient(FranzOptions(opts...)...)) }

// FranzOptions returns the options that Franz uses.
func FranzOptions(opts ...kgo.Opt) []kgo.Opt {
	return append([]kgo.Opt{
		kgo.SeedBrokers(Address()),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
	}, opts...)
}

// Name returns a new name for a topic or a group.
func Name() string { return "bench-" + strings.ToLower(rand.Text()[:10]) }

// Topic creates a topic, and returns it with a function that deletes it.
func Topic(b broker.Broker) (name string, remove func()) {
	name = Name()
	OK(broker.CreateTopic(context.Background(), b, broker.Topic{Name: name, Partitions: Partitions}))
	WarmMemory(400 << 20)
	return name, func() {
		client := Franz()
		defer client.Close()
		Must(kadm.NewClient(client).DeleteTopic(context.Background(), name))
	}
}

// WarmMemory writes a file of twice the bytes that a round will, and deletes it. A virtual machine hands
// free memory back to its host within seconds, and a server's first write to such a page
// costs more than all the rest of a send. It would fall on either side by chance.
func WarmMemory(bytes int) {
	file := Must(os.CreateTemp("", "waybill-bench-"))
	block := make([]byte, 1<<20)
	for range 1 + 2*bytes/len(block) {
		Must(file.Write(block))
	}
	OK(errors.Join(file.Close(), os.Remove(file.Name())))
}

// Stored returns how many offsets the topic has.
func Stored(b broker.Broker, topic string) (total int) {
	for _, bounds := range Must(b.Bounds(context.Background(), topic)) {
		total += int(bounds.End)
	}
	return total
}
