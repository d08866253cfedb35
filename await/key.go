package await

import (
	"errors"
	"fmt"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/jsonpath"
	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/xmldoc"
)

// A Key says which part of a message a hub compares with Wait.Key.
//
// A message that lacks that part, or is malformed, has no key and is ignored. If the key
// can't be read, as in XML that declares entities, the message is unreadable: it is logged,
// shows in Health, and is named in the error of each wait that then ends without a reply.
type Key interface {
	compile() (extractor, error)
}

// An extractor returns m's key, which is nil if m has none or with an error. It may build the key in scratch.
type extractor func(scratch *[]byte, m *broker.Message) ([]byte, error)

// A keyCompiler is a Key. Compiling is put off until Open, so that the By functions needn't return an error.
type keyCompiler func() (extractor, error)

func (f keyCompiler) compile() (extractor, error) { return f() }

// KeyFunc compiles k. The function is safe for concurrent use if k's is.
func KeyFunc(k Key) (broker.KeyFunc, error) {
	extract, err := k.compile()
	if err != nil {
		return nil, err
	}
	return func(m *broker.Message) ([]byte, error) { return extract(new([]byte), m) }, nil
}

// ByKey is the message's own key. It is the default.
func ByKey() Key { return ownKey{} }

// ownKey can be compared, which is how durable waits tell that a key's messages share a partition.
type ownKey struct{}

func (ownKey) compile() (extractor, error) {
	return func(_ *[]byte, m *broker.Message) ([]byte, error) { return m.KeyText() }, nil
}

// ByHeader is the value of the last header with that name.
func ByHeader(name string) Key {
	return keyCompiler(func() (extractor, error) {
		if name == "" {
			return nil, errors.New("the header name is empty")
		}
		return func(_ *[]byte, m *broker.Message) ([]byte, error) {
			value, _ := m.Header(name)
			return value, nil
		}, nil
	})
}

// ByXPath is the trimmed string value of an XPath expression, as for a sender's key.
func ByXPath(expr string, namespaces map[string]string) Key {
	return keyCompiler(func() (extractor, error) {
		path, err := xmldoc.Compile(expr, namespaces)
		return valueExtractor(func(dst []byte, m *broker.Message) ([]byte, error) {
			key, err := path.AppendKey(dst, m.Value)
			if err != nil {
				return nil, jsonpath.UnlessMalformed(m, err, xmldoc.ErrMalformed)
			}
			return key, nil
		}), err
	})
}

// ByJSONPath is the trimmed value at a path in gjson's syntax.
func ByJSONPath(expr string) Key {
	return keyCompiler(func() (extractor, error) {
		path, err := jsonpath.Compile(expr)
		return valueExtractor(path.AppendKeyOf), err
	})
}

// ByFunc is the key that f returns, so a sender and a hub can share one function. For a
// message that is no reply, f returns nil and no error. If it fails or panics, the
// message is unreadable, as [Key] describes, and the hub goes on.
//
// Here f sees the value as it is stored, while a sender's sees it before its Encoder.
//
// It runs on the hub's one goroutine, so a slow f delays every wait.
func ByFunc(f broker.KeyFunc) Key {
	return keyCompiler(func() (extractor, error) {
		if f == nil {
			return nil, errors.New("the key function is nil")
		}
		return func(_ *[]byte, m *broker.Message) (key []byte, err error) {
			defer func() {
				if r := recover(); r != nil {
					err = fmt.Errorf("key function panicked: %v", r)
				}
			}()
			if key, err = f(m); err != nil {
				return nil, err
			}
			return key, nil
		}, nil
	})
}

// valueExtractor takes the key from a message's value, with a compiled path.
func valueExtractor(appendKey func(dst []byte, m *broker.Message) ([]byte, error)) extractor {
	return func(scratch *[]byte, m *broker.Message) ([]byte, error) {
		key, err := appendKey((*scratch)[:0], m)
		if err != nil || len(key) == 0 {
			return nil, err
		}
		*scratch = key
		return key, nil
	}
}

// A keyError is about a message whose key couldn't be read. It wraps a *matchers.Error,
// which gives callers the message, and has its own text, since no matcher has run.
type keyError struct{ cause *matchers.Error }

func (e keyError) Error() string {
	return fmt.Sprintf("key of %s: %v", e.cause.Message.Place(), e.cause.Err)
}
func (e keyError) Unwrap() error { return e.cause }
