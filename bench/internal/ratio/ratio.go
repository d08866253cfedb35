// Package ratio times Waybill beside its peers and prints each ratio against
// its target.
package ratio

import (
	"cmp"
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"
	"runtime"
	"runtime/pprof"
	"slices"
	"time"
)

var (
	only    = flag.String("run", "", "run only the rows whose work matches this `regexp`")
	rounds  = flag.Int("rounds", 5, "rounds per row; the median counts")
	verbose = flag.Bool("v", false, "print every round's time")
	profile = flag.String("cpuprofile", "", "write the profile of Waybill's last round to this `file`")
)

// A Side is one way to do a row's work.
type Side struct {
	Name string
	// Run does one round, checks its results, and returns the nanoseconds per operation.
	Run func() (float64, error)
	// Setup, if set, comes before each round, and what it returns comes after. A profile leaves both out.
	Setup func() (cleanUp func())
}

// A Target is what a row must reach. The zero Target only reports.
type Target struct {
	Speed float64 // at least this many times the peer's speed
	Time  float64 // at most this many times the peer's time
}

// Compare times ours and the peers in turns, and prints a row against the
// fastest peer. A wrong result on any side ends the program.
func Compare(work string, target Target, ours Side, peers ...Side) {
	CompareAll(Row{work, target, ours, peers})
}

// A Row is the arguments of one Compare.
type Row struct {
	Work   string
	Target Target
	Ours   Side
	Peers  []Side
}

// CompareAll is Compare for rows that share sides, which it knows by their names
// and times once. A profile is of the first row that -run selects.
func CompareAll(rows ...Row) {
	rows = slices.DeleteFunc(slices.Clone(rows), func(r Row) bool { return !Wanted(r.Work) })
	if len(rows) == 0 {
		return
	}
	var sides []Side
	for _, r := range rows {
		for _, side := range append([]Side{r.Ours}, r.Peers...) {
			if !slices.ContainsFunc(sides, func(s Side) bool { return s.Name == side.Name }) {
				sides = append(sides, side)
			}
		}
	}
	times := medians(rows[0].Work, sides)
	for _, r := range rows {
		r.print(times)
	}
}

func (r Row) print(times map[string]float64) {
	best := slices.MinFunc(r.Peers, func(a, b Side) int { return cmp.Compare(times[a.Name], times[b.Name]) })
	our, their := times[r.Ours.Name], times[best.Name]

	result := fmt.Sprintf("%.2fx the speed", their/our)
	switch target := r.Target; {
	case target.Speed > 0:
		result += fmt.Sprintf(", target %gx: %s", target.Speed, verdict(their/our >= target.Speed))
	case target.Time > 0:
		result = fmt.Sprintf("%.2fx the time, target at most %gx: %s", our/their, target.Time, verdict(our/their <= target.Time))
	}
	fmt.Printf("%-58s %10s | %-30s %10s | %s\n", r.Work, format(our), best.Name, format(their), result)
}

// AtMost prints a row for a figure that has a ceiling and no peer.
func AtMost(work string, got, limit float64, unit string) {
	fmt.Printf("%-58s %10.4g %s, target at most %g: %s\n", work, got, unit, limit, verdict(got <= limit))
}

// Wanted reports whether -run selects the work, so that costly set-up can be skipped.
func Wanted(work string) bool {
	if !flag.Parsed() {
		flag.Parse()
	}
	return regexp.MustCompile(*only).MatchString(work)
}

// Loop returns a Side that repeats step, which does ops operations, for 200 ms a round.
func Loop(name string, ops int, step func() error) Side {
	return Side{Name: name, Run: func() (float64, error) {
		done, start := 0, time.Now()
		for n := 1; time.Since(start) < 200*time.Millisecond; n += 1 + n/4 {
			for range n {
				if err := step(); err != nil {
					return 0, err
				}
			}
			done += n
		}
		return Since(start, done*ops), nil
	}}
}

// Since returns the nanoseconds per operation of ops operations begun at start.
func Since(start time.Time, ops int) float64 {
	return float64(time.Since(start)) / float64(ops)
}

// Median returns the middle sample.
func Median(samples []float64) float64 {
	return slices.Sorted(slices.Values(samples))[len(samples)/2]
}

func medians(work string, sides []Side) map[string]float64 {
	samples := make([][]float64, len(sides))
	// Round 0 warms up. The first side rotates, so that none always follows another's garbage.
	for round := range *rounds + 1 {
		for turn := range sides {
			i := (turn + round) % len(sides)
			runtime.GC()
			ns, err := run(sides[i], i == 0 && round == *rounds)
			if err != nil {
				log.Fatalf("%s, %s: %v", work, sides[i].Name, err)
			}
			if round > 0 {
				samples[i] = append(samples[i], ns)
			}
		}
	}
	times := map[string]float64{}
	for i := range sides {
		times[sides[i].Name] = Median(samples[i])
		if *verbose {
			fmt.Printf("  %-30s %.0f ns\n", sides[i].Name, samples[i])
		}
	}
	return times
}

func run(side Side, last bool) (float64, error) {
	if side.Setup != nil {
		cleanUp := side.Setup()
		defer cleanUp()
	}
	if last && *profile != "" {
		file, err := os.Create(*profile)
		if err != nil {
			return 0, err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return 0, err
		}
		defer pprof.StopCPUProfile()
	}
	return side.Run()
}

func format(ns float64) string {
	if ns < 10_000 {
		return fmt.Sprintf("%.0f ns", ns)
	}
	return fmt.Sprintf("%.1f µs", ns/1000)
}

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "MISSED"
}
