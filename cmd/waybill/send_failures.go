package main

import (
	"errors"
	"fmt"

	"github.com/waybill-go/waybill/broker"
)

// failures collects the errors of "waybill send". It keeps the first ten, and counts the rest by
// outcome.
type failures struct {
	first  []error
	more   map[broker.Outcome]int
	output error // from writing the receipts
}

func (f *failures) add(from origin, err error) {
	if f.first == nil {
		f.more = map[broker.Outcome]int{}
	}
	switch outcome := broker.OutcomeOf(err); {
	case len(f.first) == 10:
		f.more[outcome]++
	case outcome == broker.Unknown: // err already says that the outcome is unknown
		f.first = append(f.first, fmt.Errorf("%s: %w", from, err))
	default:
		f.first = append(f.first, fmt.Errorf("%s: %s: %w", from, outcome, err))
	}
}

func (f *failures) err() error {
	var more error
	if len(f.more) > 0 {
		more = fmt.Errorf("and of the others without a receipt, %d not stored and %d unknown", f.more[broker.NotStored], f.more[broker.Unknown])
	}
	return errors.Join(errors.Join(f.first...), more, f.output)
}
