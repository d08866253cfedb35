package matchers

import (
	"fmt"
	"reflect"
	"regexp"
	"runtime"
	"strings"
)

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

// Groups store a hash of these texts, so a change to one makes their waits strangers.

func (b *builtin) Describe() (string, bool) { return b.text, true }

func (some anyOf) Describe() (string, bool) { return describeParts("Any", some...) }

func (all allOf) Describe() (string, bool) { return describeParts("All", all...) }

func (n not) Describe() (string, bool) {
	text, complete := Describe(n.m)
	return "Not(" + text + ")", complete
}

func describeParts(name string, parts ...Matcher) (string, bool) {
	if len(parts) == 1 {
		return Describe(parts[0])
	}
	texts, complete := make([]string, len(parts)), true
	for i, part := range parts {
		text, partComplete := Describe(part)
		texts[i], complete = text, complete && partComplete
	}
	return name + "(" + strings.Join(texts, ", ") + ")", complete
}

func describeValue[V Value](value V) string {
	if _, ok := any(value).(Arg); ok {
		return fmt.Sprintf("Arg(%+q)", value)
	}
	return fmt.Sprintf("%+q", value)
}

// literalName matches the name that the compiler gives a function literal. All of
// it changes with inlining or with unrelated edits.
var literalName = regexp.MustCompile(`\.[^/]*\.func\d+[^/]*$`)

// Describe is complete only for a named function. A literal or a method has state that its name doesn't show.
func (f funcMatcher[A]) Describe() (string, bool) {
	name := runtime.FuncForPC(reflect.ValueOf(f).Pointer()).Name()
	if literalName.MatchString(name) {
		return "func", false
	}
	name, method := strings.CutSuffix(name, "-fm")
	return name, !method
}
