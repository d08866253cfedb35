package broker

// A Wrapper passes every call on to its Broker. Embed it, and write only the methods
// that you change: As still finds the capabilities of the Broker underneath.
type Wrapper struct{ Broker }

// Unwrap returns the Broker underneath.
func (w Wrapper) Unwrap() Broker { return w.Broker }

// A ReaderWrapper is to a Reader what a Wrapper is to a Broker.
type ReaderWrapper struct{ Reader }

// Unwrap returns the Reader underneath.
func (w ReaderWrapper) Unwrap() Reader { return w.Reader }

// As returns a Broker or a Reader as a T: a capability such as Transactor, or a
// backend's own type. If it is none, As tries what it wraps, through a method
// Unwrap() Broker or Unwrap() Reader. Calls on the result pass the wrappers by, so
// a wrapper that must see them implements T itself.
func As[T any](brokerOrReader any) (T, bool) {
	if found, ok := brokerOrReader.(T); ok {
		return found, true
	}
	switch v := brokerOrReader.(type) {
	case interface{ Unwrap() Broker }:
		return As[T](v.Unwrap())
	case interface{ Unwrap() Reader }:
		return As[T](v.Unwrap())
	}
	var none T
	return none, false
}
