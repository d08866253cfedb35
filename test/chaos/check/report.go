package check

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

const maxExamples = 5

// An Anomaly is a way in which a run fails.
type Anomaly string

// The anomalies. docs/chaos.md defines them.
const (
	Lost         Anomaly = "lost message"
	FailedRead   Anomaly = "failed message read"
	Phantom      Anomaly = "phantom message"
	Duplicate    Anomaly = "duplicate"
	Reordered    Anomaly = "order broken"
	Hole         Anomaly = "hole in a key"
	Misplaced    Anomaly = "wrong offset"
	Partial      Anomaly = "partial transaction"
	EarlyCommit  Anomaly = "commit past unfinished work"
	FalseGap     Anomaly = "false gap"
	WrongMatch   Anomaly = "wrong match"
	Repeated     Anomaly = "repeated effect"
	LeftParked   Anomaly = "left parked"
	NeverEnded   Anomaly = "wait never ended"
	EndedTwice   Anomaly = "wait ended twice"
	PhantomWait  Anomaly = "phantom wait"
	MissedReply  Anomaly = "reply missed"
	EarlyEnd     Anomaly = "timed out early"
	LateTaken    Anomaly = "late reply taken"
	NotFirst     Anomaly = "later answer won"
	WrongNews    Anomaly = "function misinformed"
	MixedModules Anomaly = "mixed modules"
	WrongLetter  Anomaly = "wrong dead letter"
	Crash        Anomaly = "crash"
	TooLittle    Anomaly = "too little done"
)

// A Count is something that a run does.
type Count string

// The outcomes count messages.
const (
	Acknowledged Count = "acknowledged"
	Refused      Count = "failed"
	RolledBack   Count = "rolled back"
	InDoubt      Count = "unknown"
	Transactions Count = "transactions committed"
	Copied       Count = "copied"
	Worked       Count = "handled"
	Redelivered  Count = "handled again"
	Followed     Count = "read without a group"
	Commits      Count = "commits seen"
	GroupMatches Count = "group matches"
	HubMatches   Count = "hub matches"
	LateMatches  Count = "matches after resuming"
	Faults       Count = "faults"
	TornRecords  Count = "torn records"

	Deletions    Count = "deletions"
	Truncations  Count = "truncations"
	Purges       Count = "purges"
	Remakes      Count = "remakes"
	InAdded      Count = "handled in added partitions"
	GapErrors    Count = "gap errors"
	GapsAccepted Count = "gaps accepted"
	CutGaps      Count = "gaps from cuts"
	GapWaits     Count = "waits ended by a gap"

	Placed        Count = "events committed"
	Applied       Count = "events applied"
	Parked        Count = "parked"
	Held          Count = "held"
	Repeats       Count = "repeats in the topic"
	DatabaseKills Count = "database kills"
	LostCommits   Count = "commits cut"
	Fenced        Count = "compare-and-sets failed"
	Unfenced      Count = "compare-and-sets taken out"
)

// Counts says how often each thing was done.
type Counts map[Count]int

func (c Counts) String() string {
	var parts []string
	for _, count := range slices.Sorted(maps.Keys(c)) {
		parts = append(parts, fmt.Sprintf("%s %d", count, c[count]))
	}
	return strings.Join(parts, ", ")
}

// A Finding is the cases of one anomaly.
type Finding struct {
	Cases    int
	Examples []string
}

// A Report is the verdict. The run is clean if Found is empty.
type Report struct {
	Counts Counts
	Found  map[Anomaly]*Finding
}

func (r Report) String() string {
	lines := []string{r.Counts.String()}
	for _, anomaly := range slices.Sorted(maps.Keys(r.Found)) {
		lines = append(lines, fmt.Sprintf("  %s: %d", anomaly, r.Found[anomaly].Cases))
		for _, example := range r.Found[anomaly].Examples {
			lines = append(lines, "    "+example)
		}
	}
	return strings.Join(lines, "\n")
}

func (r Report) checkMinimum(minimum Counts) {
	for count, least := range minimum {
		if r.Counts[count] < least {
			r.addFinding(TooLittle, "%d %s, want %d", r.Counts[count], count, least)
		}
	}
}

func (r Report) addFinding(anomaly Anomaly, format string, args ...any) {
	f := r.Found[anomaly]
	if f == nil {
		f = &Finding{}
		r.Found[anomaly] = f
	}
	f.Cases++
	if f.Cases <= maxExamples {
		f.Examples = append(f.Examples, fmt.Sprintf(format, args...))
	}
}
