package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/waybill-go/waybill/bench/internal/ratio"
	"github.com/waybill-go/waybill/bench/internal/rig"
)

// A route is what one round reads and writes.
type route struct{ from, to, group string }

// A mover is one way to take orders from topic to topic.
type mover struct {
	name string
	// changes is whether it stamps the orders, and transactional whether it commits outputs with their offsets.
	changes, transactional bool
	// start returns as soon as the mover is under way.
	start func(route) (stop func())
}

// side times a mover from outside, in the same way for all: from when its group has given it the
// partitions, so that it has started and has fetched nothing yet, until a reader can see its last output.
func (l *load) side(m mover) ratio.Side {
	var (
		o      observer
		joined chan time.Time
	)
	setup := func() (cleanUp func()) {
		to, remove := rig.Topic(l.broker)
		o, joined = observer{route{l.topic, to, rig.Name()}, kadm.NewClient(rig.Franz())}, make(chan time.Time, 1)
		o.assigned() // connects
		go func() {
			rig.OK(await("partitions", o.assigned, rig.Partitions, 2*time.Millisecond))
			joined <- time.Now()
		}()
		stop := m.start(o.route)
		return func() {
			stop()
			if err := l.check(to, m.changes); err != nil {
				rig.OK(fmt.Errorf("%s: %w", m.name, err))
			}
			o.admin.Close()
			remove()
		}
	}
	return ratio.Side{Name: m.name, Setup: setup, Run: func() (float64, error) {
		began := <-joined
		err := await("outputs", o.stored, l.count, 10*time.Millisecond)
		if err == nil && m.transactional { // the log's end also counts markers, and what isn't committed
			err = await("committed offsets", o.committed, l.count, 2*time.Millisecond)
		}
		return ratio.Since(began, l.count), err
	}}
}

// An observer asks Kafka how far a round has got.
type observer struct {
	route
	admin *kadm.Client
}

func (o observer) assigned() int {
	groups, err := o.admin.DescribeGroups(ctx, o.group)
	if errors.Join(err, groups.Error()) != nil { // it doesn't exist yet
		return 0
	}
	return len(groups.AssignedPartitions()[o.from])
}

func (o observer) stored() (total int) {
	rig.Must(o.admin.ListEndOffsets(ctx, o.to)).Each(func(end kadm.ListedOffset) { total += int(end.Offset) })
	return total
}

func (o observer) committed() (total int) {
	rig.Must(o.admin.FetchOffsets(ctx, o.group)).Each(func(next kadm.OffsetResponse) { total += int(max(next.At, 0)) })
	return total
}

func await(what string, count func() int, want int, interval time.Duration) error {
	for deadline := time.Now().Add(rig.Patience); ; time.Sleep(interval) {
		got := count()
		if got >= want {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("stuck at %d %s of %d", got, what, want)
		}
	}
}
