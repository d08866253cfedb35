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
func (s ConsumerService) LogValue() slog.Value { return secret.Fields(s) }

// Format prints what LogValue gives.
func (s ConsumerService) Format(w fmt.State, _ rune) { secret.Format(w, s) }

// LogValue implements slog.LogValuer, and leaves out secrets.
func (c Consumer) LogValue() slog.Value { return secret.Fields(c) }

// Format prints what LogValue gives.
func (c Consumer) Format(w fmt.State, _ rune) { secret.Format(w, c) }

// LogValue implements slog.LogValuer, and leaves out secrets.
func (f File) LogValue() slog.Value { return slog.GroupValue(slog.Any("Services", f.allNames())) }

// Format prints what LogValue gives.
func (f File) Format(w fmt.State, _ rune) { secret.Format(w, f) }

// LogValue implements slog.LogValuer, and leaves out secrets.
func (s Sender) LogValue() slog.Value { return s.service.LogValue() }

// Format prints what LogValue gives.
func (s Sender) Format(w fmt.State, _ rune) { secret.Format(w, s) }

// LogValue implements slog.LogValuer, and leaves out secrets.
func (cs Clients) LogValue() slog.Value {
	return slog.GroupValue(slog.Any("Services", append(slices.Sorted(maps.Keys(cs.senders)), slices.Sorted(maps.Keys(cs.consumers))...)))
}

// Format prints what LogValue gives.
func (cs Clients) Format(w fmt.State, _ rune) { secret.Format(w, cs) }

// LogValue implements slog.LogValuer, and leaves out secrets.
func (l *lazyBroker) LogValue() slog.Value {
	return slog.GroupValue(slog.String("Service", l.name))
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
