package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/waybill-go/waybill/test/chaos/client"
)

// A condition is how a reader is doing while a fault changes the log.
type condition string

const (
	running condition = "running"
	slow    condition = "slow" // so that it knows of messages that it hasn't handled
	paused  condition = "paused"
	cutOff  condition = "cut off"
	dead    condition = "dead"
)

var (
	anyCondition = []condition{running, slow, paused, cutOff, dead}
	away         = []condition{paused, cutOff, dead}
)

// conditionsFor gives each reader one of the fault's conditions, and describes that. A group's
// members share theirs, or the others would read on for the one that is away.
func (t *trial) conditionsFor(s scheduledFault) (conditions map[*clientProcess]condition, description []string) {
	conditions = map[*clientProcess]condition{}
	// The conditions rotate, so that a reader meets another in each kind of fault and in each round.
	rotation := int(t.seed%1000) + slices.Index(t.kinds, s.fault) + s.round
	var readers []string
	for _, c := range t.processes {
		if c.sends() {
			continue
		}
		reader := cmp.Or(c.group, string(c.role))
		if !slices.Contains(readers, reader) {
			readers = append(readers, reader)
		}
		state := s.onLog.conditions[(rotation+slices.Index(readers, reader))%len(s.onLog.conditions)]
		switch {
		case c.role == client.Follower && state == dead: // its position would die with it
			state = cutOff
		case c.group != "" && s.fault == deleteRecords && t.keepsUncommitted:
			state = running
		}
		conditions[c] = state
		description = append(description, fmt.Sprint(reader, " ", state))
	}
	return conditions, slices.Compact(description)
}

func (c *clientProcess) enter(ctx context.Context, state condition) error {
	switch state {
	case slow:
		return c.sendCommands(ctx, 0, client.Slow)
	case cutOff:
		return c.sendCommands(ctx, 0, client.Cut)
	case paused:
		return c.process.Pause()
	case dead:
		c.kill()
	case running:
	}
	return nil
}

func (c *clientProcess) leave(ctx context.Context, state condition) error {
	switch state {
	case paused:
		return c.process.Continue()
	case dead:
		return c.startAfter(ctx, 0)
	default:
		return c.sendCommands(ctx, 0, client.Heal)
	}
}
