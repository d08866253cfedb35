package matchers

import "fmt"

// A Describer is a Matcher that says what it asks for. A consumer group remembers
// that, so that one wait can't hide a message from another.
type Describer interface {
	// Describe returns a text that is the same in every run of a program. complete is
	// true if matchers with that text always agree, given the same arguments.
	Describe() (text string, complete bool)
}

// Describe returns what m says of itself, or else its type.
func Describe(m Matcher) (text string, complete bool) {
	if d, ok := m.(Describer); ok {
		return d.Describe()
	}
	return fmt.Sprintf("%T", m), false
}
