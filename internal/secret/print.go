package secret

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"strings"

	"github.com/waybill-go/waybill/broker"
)

// Fields returns the LogValue of one of our own structs: its exported fields that aren't zero. It
// hides strings and maps whose names suggest a secret, the values of headers, TLS settings, and the
// fields named in hide.
func Fields(of any, hide ...string) slog.Value {
	var attrs []slog.Attr
	for field, value := range reflect.ValueOf(of).Fields() {
		switch kind := value.Kind(); {
		case !field.IsExported() || value.IsZero():
		case slices.Contains(hide, field.Name), (kind == reflect.String || kind == reflect.Map) && secretName.MatchString(field.Name):
			attrs = append(attrs, slog.String(field.Name, Hidden))
		default:
			attrs = append(attrs, slog.Attr{Key: field.Name, Value: logValue(value)})
		}
	}
	return slog.GroupValue(attrs...)
}

func logValue(value reflect.Value) slog.Value {
	switch v := value.Interface().(type) {
	case slog.LogValuer:
		return v.LogValue()
	case *tls.Config:
		return slog.StringValue(Hidden)
	case []broker.Header:
		headers := make([]slog.Attr, len(v))
		for i, h := range v {
			headers[i] = slog.String(h.Key, Hidden)
		}
		return slog.GroupValue(headers...)
	case *int, *int32:
		return slog.Int64Value(value.Elem().Int())
	}
	switch {
	case value.Kind() == reflect.Struct:
		return Fields(value.Interface())
	case isOpaque(value.Type()):
		return slog.StringValue("(set)")
	}
	return slog.AnyValue(value.Interface())
}

// isOpaque reports whether a value of the type can hold anything, as a dialer, a tracer or a
// list of middleware can.
func isOpaque(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Pointer, reflect.Interface, reflect.Func:
		return true
	case reflect.Slice, reflect.Map:
		return isOpaque(t.Elem())
	}
	return false
}

// Format prints v's LogValue, whatever the verb. Without it, fmt would print every field, and for a
// verb that doesn't suit a pointer, all that is behind the pointer too.
func Format(f fmt.State, v slog.LogValuer) {
	fmt.Fprint(f, strings.TrimPrefix(fmt.Sprintf("%T", v), "*"), text(v.LogValue()))
}

func text(v slog.Value) string {
	v = v.Resolve()
	if v.Kind() != slog.KindGroup {
		return v.String()
	}
	var fields []string
	for _, a := range v.Group() {
		fields = append(fields, a.Key+":"+text(a.Value))
	}
	return "{" + strings.Join(fields, " ") + "}"
}
