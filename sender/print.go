package sender

import (
	"fmt"
	"log/slog"

	"github.com/waybill-go/waybill/internal/secret"
)

// LogValue implements slog.LogValuer, and leaves out secrets.
func (c Config) LogValue() slog.Value { return secret.Fields(c, "Middleware") }

// Format prints what LogValue gives.
func (c Config) Format(w fmt.State, _ rune) { secret.Format(w, c) }

// LogValue implements slog.LogValuer, and leaves out secrets.
func (s *Sender) LogValue() slog.Value { return s.cfg.LogValue() }

// Format prints what LogValue gives.
func (s *Sender) Format(w fmt.State, _ rune) { secret.Format(w, s) }

// LogValue implements slog.LogValuer, and leaves out secrets.
func (t *Transactions) LogValue() slog.Value { return secret.Fields(t.cfg) }

// Format prints what LogValue gives.
func (t *Transactions) Format(w fmt.State, _ rune) { secret.Format(w, t) }
