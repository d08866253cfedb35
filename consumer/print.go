package consumer

import (
	"fmt"
	"log/slog"

	"github.com/waybill-go/waybill/internal/secret"
)

// LogValue implements slog.LogValuer, and leaves out secrets.
func (c *Consumer) LogValue() slog.Value { return secret.Fields(c.cfg) }

// Format prints what LogValue gives.
func (c *Consumer) Format(w fmt.State, _ rune) { secret.Format(w, c) }
