package main

import (
	"context"

	"github.com/waybill-go/waybill/test/chaos/check"
	"github.com/waybill-go/waybill/test/process"
)

// A serverKind is Kafka or Iggy, with the backends that speak to it. The first is its main one.
type serverKind struct {
	name    string
	schemes []string
	// start runs servers with their files in dir. changesLog is whether faults will change their logs.
	start func(ctx context.Context, dir string, changesLog bool) (*servers, error)
}

var serverKinds = []serverKind{
	{"kafka", []string{"kafka", "kafkago"}, startKafka},
	{"iggy", []string{"iggy", "iggy+http"}, startIggy},
}

// servers are the running processes of one serverKind.
type servers struct {
	nodes    []*node
	admin    admin
	backends []*backend
	// keepsUncommitted is whether a deletion stops at the lowest offset that a group has stored.
	keepsUncommitted bool
	// beforeBackend, if set, is told which backend runs next.
	beforeBackend func(scheme string)
}

// A backend is one way to reach the servers, and what is promised of it.
type backend struct {
	*servers
	scheme string
	// url shortens time-outs, so that faults outlast them, and changes nothing else.
	url string
	// consumerURL is url with Kafka 4's group protocol, or "" if the backend lacks that.
	consumerURL  string
	transactions bool
	unsafe       *unsafeSetting // nil if it has none
}

// An unsafeSetting is URL settings under which the fault must cause the anomaly.
type unsafeSetting struct {
	settings string
	fault    *fault
	anomaly  check.Anomaly
}

// An admin changes a topic as an operator, or a disaster, would.
type admin interface {
	// deleteRecords deletes what it can below the offsets, and returns where the partitions then begin.
	deleteRecords(ctx context.Context, topic string, below map[int32]int64) (map[int32]int64, error)
	// truncate cuts the partitions at the offsets or soon after, with all servers down. It returns the new ends.
	truncate(ctx context.Context, topic string, from map[int32]int64) (map[int32]int64, error)
	deleteTopic(ctx context.Context, topic string) error
	growTo(ctx context.Context, topic string, partitions int) error
}

// A purger is an admin that can empty a topic and start its offsets again.
type purger interface {
	purge(ctx context.Context, topic string) error
}

type server interface {
	Process() *process.Process
	Kill()
	Resume(context.Context) error
}

type node struct {
	target
	server
}

func (s *servers) kill() {
	for _, n := range s.nodes {
		n.Kill()
	}
}
