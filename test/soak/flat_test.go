package main

import "testing"

func TestCompareTellsGrowthFromNoise(t *testing.T) {
	const perSample = 3000 // orders
	for name, tc := range map[string]struct {
		at    func(i int) sample
		fails bool
	}{
		"warm-up":         {func(i int) sample { return sample{min(i, 10) << 20, min(i, 10) * 5, max(i-5, 0) * perSample} }, false},
		"spikes":          {func(i int) sample { return sample{i % 7 / 6 << 25, i % 7 / 6 * 100, i * perSample} }, false},
		"heap leak":       {func(i int) sample { return sample{i * perSample * 12, 40, i * perSample} }, true},
		"goroutine leak":  {func(i int) sample { return sample{1 << 20, 40 + i/4, i * perSample} }, true},
		"idle at the end": {func(i int) sample { return sample{1 << 20, 40, min(i, 48) * perSample} }, true},
	} {
		var samples []sample
		for i := range samplesPerRun {
			samples = append(samples, tc.at(i))
		}
		if _, _, err := compare(samples, samplesPerRun*perSample); (err != nil) != tc.fails {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
