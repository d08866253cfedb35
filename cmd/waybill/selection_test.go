package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

func rowsIn(output string) int { return strings.Count(output, "\n") }

// spread gives the shell a topic of three partitions, with n messages in each.
func (s *shell) spread(n int) {
	s.topic = testbed.Topic(s.T, s.broker, 3)
	for p := range int32(3) {
		testbed.PutValues(s.T, s.broker, s.topic, p, testbed.Numbers(0, n)...)
	}
}

func TestAChosenStartGivesAllThatItSelects(t *testing.T) {
	s := newShell(t)
	s.spread(8)
	for flags, want := range map[string]int{"--last 5": 15, "--from 2020-01-01T00:00:00Z": 24, "--from first": 24, "--from 2": 18, "--from 8": 0} {
		expect.Equal(t, rowsIn(s.quiet("consume --topic $T --format jsonl --timeout 0 "+flags)), want)
	}
}

func TestStoppingAtMaxSaysThatMoreRemain(t *testing.T) {
	s := newShell(t)
	s.spread(4)
	const consume = "consume --topic $T --format jsonl "
	for flags, want := range map[string]int{"": 10, "--max 11": 11, "--last 2 --max 5": 5, "--follow --max 3": 3} {
		expect.Equal(t, rowsIn(s.exits(0, "more messages remain", consume+flags)), want)
	}
	for flags, want := range map[string]int{"--max 12": 12, "--last 2 --max 6": 6, "--follow --max 12": 12} {
		expect.Equal(t, rowsIn(s.quiet(consume+flags)), want)
	}
}

func TestStoppingAtMaxAtTheEndOfABatch(t *testing.T) {
	s := newShell(t)
	s.put(testbed.Numbers(0, maxBatchMessages+1)...)
	consume := fmt.Sprint("consume --topic $T --format jsonl --timeout 0 --max ", maxBatchMessages+1)
	expect.Equal(t, rowsIn(s.quiet(consume)), maxBatchMessages+1)
	s.put("more")
	expect.Equal(t, rowsIn(s.exits(0, "more messages remain", consume)), maxBatchMessages+1)
}

func TestAnOffsetPastTheEndIsRefused(t *testing.T) {
	s := newShell(t)
	s.put("a")
	s.exits(2, "past the end of the log, which is 1\n", "consume --topic $T --from 2")
	for _, number := range []string{"1798725600", "1798725600000", "1798725600000000"} {
		s.exits(2, "write --from 2026-12-31T14:00:00Z", "consume --topic $T --follow --from "+number)
	}
}
