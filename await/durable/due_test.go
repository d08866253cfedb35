package durable

import (
	"testing"

	"pgregory.net/rapid"
)

func TestAnswersAreSortedByTimeButNeverAgainstTheirPartition(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var answers []answer
		for offset := range rapid.Int64Range(0, 12).Draw(t, "count") {
			answers = append(answers, answer{source: rapid.Int64Range(0, 2).Draw(t, "source"), offset: offset, time: rapid.Int64Range(0, 5).Draw(t, "time")})
		}
		answers = rapid.Permutation(answers).Draw(t, "order")
		sortAnswers(answers)
		for i, a := range answers {
			for _, later := range answers[i+1:] {
				if later.time < a.time || later.source == a.source && later.offset < a.offset {
					t.Fatalf("%+v comes before %+v", a, later)
				}
			}
		}
	})
}
