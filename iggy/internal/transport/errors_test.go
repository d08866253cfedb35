package transport

import (
	"errors"
	"testing"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/test/expect"
)

// A server that shuts down writes error 8 to each connection, whatever was asked.
func TestAShutdownIsAnOutageThatLeavesASendUnknown(t *testing.T) {
	expect.Is(t, newServerError(8, "disconnected"), broker.ErrUnavailable)
	expect.Is(t, sendError(newServerError(8, "disconnected")), broker.ErrOutcomeUnknown)
	expect.Equal(t, errors.Is(loginError(newServerError(8, "disconnected")), broker.ErrAuth), false)
}
