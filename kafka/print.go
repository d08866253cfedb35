package kafka

import (
	"fmt"
	"log/slog"

	"github.com/waybill-go/waybill/internal/secret"
)

// LogValue implements slog.LogValuer, and leaves out secrets.
func (c Config) LogValue() slog.Value { return secret.Fields(c, "ClientOptions") }

// Format prints what LogValue gives.
func (c Config) Format(w fmt.State, _ rune) { secret.Format(w, c) }

// LogValue implements slog.LogValuer, and leaves out secrets.
func (s SASL) LogValue() slog.Value { return secret.Fields(s, "Extensions", "Custom") }

// Format prints what LogValue gives.
func (s SASL) Format(w fmt.State, _ rune) { secret.Format(w, s) }

// LogValue implements slog.LogValuer, and leaves out secrets.
func (b *Broker) LogValue() slog.Value { return b.cfg.LogValue() }

// Format prints what LogValue gives.
func (b *Broker) Format(w fmt.State, _ rune) { secret.Format(w, b) }

// LogValue implements slog.LogValuer, and leaves out secrets.
func (r *reader) LogValue() slog.Value { return secret.Fields(r.sub) }

// Format prints what LogValue gives.
func (r *reader) Format(w fmt.State, _ rune) { secret.Format(w, r) }

// LogValue implements slog.LogValuer, and leaves out secrets.
func (t *txProducer) LogValue() slog.Value { return slog.GroupValue(slog.Any("ID", t.id)) }

// Format prints what LogValue gives.
func (t *txProducer) Format(w fmt.State, _ rune) { secret.Format(w, t) }
