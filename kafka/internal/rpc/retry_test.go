package rpc

import (
	"testing"
	"testing/synctest"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/test/expect"
)

func TestRetryGivesUpOnlyWhenNoServerAnswersSeveralTimesInARow(t *testing.T) {
	// In a script, e is a server that is electing a leader, and x is a lost connection. Then the step succeeds.
	failures := map[byte]error{'e': CodeError(kerr.LeaderNotAvailable.Code), 'x': broker.ErrUnavailable}
	for script, succeeds := range map[string]bool{"xxx": true, "xxxx": false, "eeeeex": true, "xxxexxx": true, "exxxx": false} {
		synctest.Test(t, func(t *testing.T) {
			left := script + "."
			err := Retry(t.Context(), 0, func() error {
				next := left[0]
				left = left[1:]
				return failures[next]
			})
			expect.Equal(t, []any{script, err == nil}, []any{script, succeeds})
		})
	}
}
