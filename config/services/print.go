package services

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"github.com/waybill-go/waybill/internal/secret"
)

// LogValue implements slog.LogValuer, and leaves out secrets.
func (s Service) LogValue() slog.Value { return secret.Fields(s) }

// Format prints what LogValue gives.
func (s Service) Format(w fmt.State, _ rune) { secret.Format(w, s) }

// LogValue implements slog.LogValuer, and leaves out secrets.
func (f File) LogValue() slog.Value { return slog.GroupValue(slog.Any("Services", f.Names())) }

// Format prints what LogValue gives.
func (f File) Format(w fmt.State, _ rune) { secret.Format(w, f) }

// LogValue implements slog.LogValuer, and leaves out secrets.
func (s Sender) LogValue() slog.Value { return s.service.LogValue() }

// Format prints what LogValue gives.
func (s Sender) Format(w fmt.State, _ rune) { secret.Format(w, s) }

// LogValue implements slog.LogValuer, and leaves out secrets.
func (ss Senders) LogValue() slog.Value {
	return slog.GroupValue(slog.Any("Services", slices.Sorted(maps.Keys(ss.byName))))
}

// Format prints what LogValue gives.
func (ss Senders) Format(w fmt.State, _ rune) { secret.Format(w, ss) }

// LogValue implements slog.LogValuer, and leaves out secrets.
func (l *lazyBroker) LogValue() slog.Value {
	return slog.GroupValue(slog.String("Service", l.services[0].Name))
}

// Format prints what LogValue gives.
func (l *lazyBroker) Format(w fmt.State, _ rune) { secret.Format(w, l) }

// MarshalJSON hides the headers' values, since slog's JSON handler marshals
// a Service that is inside another value. Only Load can make one that connects.
func (s Service) MarshalJSON() ([]byte, error) {
	type fields Service
	s.Sender.Headers = slices.Clone(s.Sender.Headers)
	for i := range s.Sender.Headers {
		s.Sender.Headers[i].Value = []byte(secret.Hidden)
	}
	return json.Marshal(fields(s))
}
