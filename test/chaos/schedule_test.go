package main

import (
	"reflect"
	"testing"
	"time"
)

func TestAShortScheduleStrikesEveryClientWithEveryFault(t *testing.T) {
	const clients = 13
	candidates := func(*fault) int { return clients }
	var last []scheduledFault
	for seed := range uint64(50) {
		p := safePlan(&backend{}, size{seed: seed, faults: 2 * len(processFaults), gap: time.Second})
		scheduled := p.schedule(candidates)
		if !reflect.DeepEqual(scheduled, p.schedule(candidates)) || reflect.DeepEqual(scheduled, last) {
			t.Fatalf("seed %d doesn't determine the schedule", seed)
		}
		last = scheduled

		injected := map[*fault]map[int]bool{}
		for _, f := range processFaults {
			injected[f] = map[int]bool{}
		}
		for _, s := range scheduled {
			for _, target := range s.targets {
				injected[s.fault][target] = true
			}
		}
		for f, targets := range injected {
			if f.onClient != nil && len(targets) != clients || f.onNode != nil && len(targets) != 2 {
				t.Errorf("seed %d: %s strikes only %v", seed, f.name, targets)
			}
		}
	}
}
