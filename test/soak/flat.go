package main

import (
	"fmt"
	"runtime"
	"slices"
)

// What counts as flat. At the default rate, 12 bytes kept per order exceed it.
const (
	heapSlack      = 1 << 20
	goroutineSlack = 5
)

type sample struct {
	heap, goroutines int
	confirmed        int // orders so far
}

func (s sample) String() string {
	return fmt.Sprintf("%d orders confirmed, heap %d KiB, %d goroutines", s.confirmed, s.heap>>10, s.goroutines)
}

func measure(confirmed int) sample {
	runtime.GC()
	runtime.GC() // the second empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return sample{int(stats.HeapAlloc), runtime.NumGoroutine(), confirmed}
}

// compare sets the last fifth of the samples against the second. The first is the
// warm-up. An idle process is flat too, so each later fifth must carry most of its share of due orders.
func compare(samples []sample, due int) (early, late sample, err error) {
	fifth := len(samples) / 5
	early, late = median(samples[fifth:2*fifth]), median(samples[len(samples)-fifth:])
	for i := 2; i <= 5; i++ {
		if got, share := samples[i*fifth-1].confirmed-samples[(i-1)*fifth-1].confirmed, due/5; got < share*3/4 {
			return early, late, fmt.Errorf("only %d of %d orders were confirmed in part %d of 5, which shows too little", got, share, i)
		}
	}
	if late.heap > early.heap+heapSlack || late.goroutines > early.goroutines+goroutineSlack {
		err = fmt.Errorf("growth from %s to %s", early, late)
	}
	return early, late, err
}

func median(samples []sample) sample {
	var heaps, goroutines []int
	for _, s := range samples {
		heaps, goroutines = append(heaps, s.heap), append(goroutines, s.goroutines)
	}
	slices.Sort(heaps)
	slices.Sort(goroutines)
	middle := len(samples) / 2
	return sample{heaps[middle], goroutines[middle], samples[middle].confirmed}
}
