package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"

	"github.com/waybill-go/waybill/bench/internal/guests"
	"github.com/waybill-go/waybill/bench/internal/rig"
)

// bentoStream keeps order with one thread and one batch in flight. Its writes are idempotent,
// and so wait for all replicas. It serves nothing, and exports nothing.
const bentoStream = `
http: {enabled: false}
metrics: {none: {}}
tracer: {none: {}}
logger: {level: ERROR}
input:
  kafka_franz:
    seed_brokers: [%[1]q]
    topics: [%[2]q]
    consumer_group: %[3]q
    checkpoint_limit: 1000000
    auto_replay_nacks: false
    batching: {count: %[4]d, period: 20ms}
pipeline:
  threads: 1
  processors:
    - wasm: {module_path: %[5]q}
output:
  kafka_franz:
    seed_brokers: [%[1]q]
    topic: %[6]q
    key: ${! @kafka_key }
    max_in_flight: 1
    idempotent_write: true
    compression: none
`

var bentoPeer = rig.NewPeerModule("transform/bento")

// bento runs in a process of its own, and takes batches of size orders from each partition.
func bento(size int) mover {
	return mover{name: fmt.Sprint("Bento, batches of ", size), changes: true, start: func(r route) (stop func()) {
		cmd := exec.Command(bentoPeer.Program(), fmt.Sprintf(bentoStream, rig.Address(), r.from, r.group, size, rig.Must(guests.BentoStamper()), r.to))
		cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr
		input := rig.Must(cmd.StdinPipe()) // its end stops Bento, also if this program dies
		rig.OK(cmd.Start())
		wait := rig.Background(func(context.Context) error { return cmd.Wait() })
		return func() {
			rig.OK(input.Close())
			wait()
		}
	}}
}
