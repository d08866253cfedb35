package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// A Mistake is one error in a configuration file, with its line. It quotes no secret.
type Mistake struct {
	File   string // "" for an Override that has none
	Line   int    // from 1, or 0 for the file as a whole
	Reason string
}

func (m Mistake) Error() string {
	if m.File == "" {
		return m.Reason
	}
	return fmt.Sprintf("%s: %s", Source{File: m.File, Line: m.Line}, m.Reason)
}

// Mistakes is the error for an invalid configuration. It lists all that is wrong, so that the user can
// fix it in one pass.
type Mistakes []Mistake

// Error returns a line for each mistake.
func (ms Mistakes) Error() string {
	lines := make([]string, len(ms))
	for i, m := range ms {
		lines[i] = m.Error()
	}
	return strings.Join(lines, "\n")
}

// Err returns the mistakes sorted by file and line, without duplicates, or nil if there are none.
func (ms Mistakes) Err() error {
	if len(ms) == 0 {
		return nil
	}
	return Mistakes(slices.Compact(slices.SortedFunc(slices.Values(ms), func(a, b Mistake) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Reason, b.Reason))
	})))
}

func (ms *Mistakes) add(at Source, format string, args ...any) {
	*ms = append(*ms, Mistake{at.File, at.Line, fmt.Sprintf(format, args...)})
}
