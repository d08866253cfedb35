package main

import (
	"reflect"
	"testing"
	"time"
)

func TestAShortScheduleStrikesEveryClientWithEveryFault(t *testing.T) {
	const clients = 13
	candidates := func(*fault) int { return clients }
	var last []strike
	for seed := range uint64(50) {
		p := safePlan(&backend{}, size{seed: seed, faults: 2 * len(processFaults), gap: time.Second})
		strikes := p.schedule(candidates)
		if !reflect.DeepEqual(strikes, p.schedule(candidates)) || reflect.DeepEqual(strikes, last) {
			t.Fatalf("seed %d doesn't determine the schedule", seed)
		}
		last = strikes

		struck := map[*fault]map[int]bool{}
		for _, f := range processFaults {
			struck[f] = map[int]bool{}
		}
		for _, s := range strikes {
			for _, target := range s.targets {
				struck[s.fault][target] = true
			}
		}
		for f, targets := range struck {
			if f.onClient != nil && len(targets) != clients || f.onNode != nil && len(targets) != 2 {
				t.Errorf("seed %d: %s strikes only %v", seed, f.name, targets)
			}
		}
	}
}
