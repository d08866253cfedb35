package matchers

import (
	"fmt"
	"reflect"
	"regexp"
	"runtime"
	"strings"
)

// A Describer is a Matcher that can describe what it matches. A consumer group stores a hash
// of the description, and refuses a wait with another. Otherwise one wait could commit past a
// message that another is waiting for.
type Describer interface {
	// Describe returns a text that is the same in every run of a program. complete is true if any
	// two matchers with that text give the same verdicts for the same arguments.
	Describe() (text string, complete bool)
}

// Describe returns m's description if m is a [Describer], and otherwise the name of its type.
func Describe(m Matcher) (text string, complete bool) {
	if d, ok := m.(Describer); ok {
		return d.Describe()
	}
	return fmt.Sprintf("%T", m), false
}

// Don't change the texts below. Groups have stored their hashes, and would refuse the
// same wait after an upgrade.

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

// isPOSIX reports whether re has POSIX rules, from CompilePOSIX or Longest. The same
// pattern can then match other values: ^ matches after every newline, for example. Package
// regexp has no method that tells, so this compares re with what Compile makes of its pattern.
func isPOSIX(re *regexp.Regexp) bool {
	usual, err := regexp.Compile(re.String())
	return err != nil || !reflect.DeepEqual(re, usual)
}

// literalName matches the name that the compiler gives a function literal. Such a name can't
// identify a matcher, since it changes with inlining or with unrelated edits.
var literalName = regexp.MustCompile(`\.[^/]*\.func\d+[^/]*$`)

// Describe returns the function's name, which only the runtime knows. The description is
// complete only for a named function: a literal or a method may have state that its name
// doesn't show.
func (f funcMatcher[A]) Describe() (string, bool) {
	name := runtime.FuncForPC(reflect.ValueOf(f).Pointer()).Name()
	if literalName.MatchString(name) {
		return "func", false
	}
	name, method := strings.CutSuffix(name, "-fm")
	return name, !method
}
