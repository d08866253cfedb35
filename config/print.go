package config

import (
	"fmt"
	"log/slog"

	"github.com/waybill-go/waybill/internal/secret"
)

// LogValue implements slog.LogValuer, and leaves out secrets.
func (p Producer) LogValue() slog.Value { return secret.Fields(p) }

// Format prints what LogValue gives.
func (p Producer) Format(w fmt.State, _ rune) { secret.Format(w, p) }

// LogValue implements slog.LogValuer, and leaves out secrets.
func (c Consumer) LogValue() slog.Value { return secret.Fields(c) }

// Format prints what LogValue gives.
func (c Consumer) Format(w fmt.State, _ rune) { secret.Format(w, c) }

// LogValue implements slog.LogValuer, and leaves out secrets.
func (o Override) LogValue() slog.Value { return secret.Fields(o, "Value") }

// Format prints what LogValue gives.
func (o Override) Format(w fmt.State, _ rune) { secret.Format(w, o) }

// LogValue implements slog.LogValuer, and leaves out secrets.
func (p Properties) LogValue() slog.Value {
	return slog.GroupValue(slog.Any("File", p.file), slog.Any("Groups", p.Groups()))
}

// Format prints what LogValue gives.
func (p Properties) Format(w fmt.State, _ rune) { secret.Format(w, p) }
