package outbox

import (
	"cmp"
	"time"

	"github.com/waybill-go/waybill/broker"
)

// An Attempt is one try of a relay at sending some rows, for [RelayConfig.OnAttempt].
type Attempt struct {
	To    broker.Caps
	Began time.Time
	// Messages have their topic, key, value and headers, which must not be changed.
	Messages []broker.Message
	// Errs has nil for each message that is stored.
	Errs []error
}

// reportAttempt calls OnAttempt after publish has returned err.
func (s *targetSend) reportAttempt(began time.Time, rows []*row, err error) {
	if s.term.OnAttempt == nil {
		return
	}
	if err == nil && firstError(rows) != nil {
		err = broker.ErrEarlierFailed // for the rows that were held back, or rolled back
	}
	a := Attempt{To: s.target.Broker.Caps(), Began: began}
	for _, r := range rows {
		// Not the whole message: after an error the backend may still set its offset.
		m := broker.Message{Topic: r.message.Topic, Key: r.message.Key, Value: r.message.Value, Headers: r.message.Headers, Partition: -1, Offset: -1}
		if r.sent {
			a.Messages, a.Errs = append(a.Messages, m), append(a.Errs, nil)
		} else if failure := cmp.Or(r.err, err); failure != nil {
			a.Messages, a.Errs = append(a.Messages, m), append(a.Errs, failure)
		}
	}
	s.term.OnAttempt(a)
}
