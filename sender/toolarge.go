package sender

import (
	"errors"
	"sync/atomic"

	"github.com/waybill-go/waybill/broker"
)

// A tooLargeCatcher catches the broker.ErrTooLarge that a backend reports before Produce
// returns. That becomes the error of the user's call, who so hears of it before sending the
// key's next message. It is atomic because the answer can race with Produce's return.
type tooLargeCatcher struct{ caught atomic.Pointer[error] }

// noLongerCatching is a nil error, whose address marks a catcher that has stopped.
var noLongerCatching error

// catch reports whether it has kept the backend's answer for collect.
func (c *tooLargeCatcher) catch(err error) bool {
	return errors.Is(err, broker.ErrTooLarge) && c.caught.CompareAndSwap(nil, new(err))
}

// collect follows Produce. It returns what was caught, and stops the catching.
func (c *tooLargeCatcher) collect() error {
	if err := c.caught.Swap(&noLongerCatching); err != nil {
		return *err
	}
	return nil
}
