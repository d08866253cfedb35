package crash

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A Stack holds the names of the guest's own functions that were running, innermost first.
type Stack []string

// notOwn matches the functions of the languages' runtimes and of the kits, and those that have
// only a number.
var notOwn = regexp.MustCompile(`^(\$|~|waybill_|wasm_|_rt0_|__|rust_|(core|std|alloc|dlmalloc|hashbrown|panic_abort)::|` +
	`(runtime|syscall|os)[._]|github\.com.waybill-go.waybill.wasm.guest\.|github\.com_waybill_go_waybill_wasm_guest\.)`)

// SplitTrap splits the text of wazero's error into the cause and the stack.
func SplitTrap(text string) (cause string, stack Stack) {
	cause, trace, _ := strings.Cut(text, "\nwasm stack trace:")
	for line := range strings.Lines(trace) {
		// A host function has its module's name before the dot. The signature follows the name.
		name, isGuest := strings.CutPrefix(line, "\t.")
		name, _, hasSignature := strings.Cut(name, "(")
		if name = demangle(name); isGuest && hasSignature && name != "" && !notOwn.MatchString(name) {
			stack = append(stack, name)
		}
	}
	if _, reason, ok := strings.Cut(cause, "wasm error: "); ok {
		cause = reason
	}
	return cause, slices.Compact(stack)
}

// Where names the innermost functions, as the end of a sentence.
func (s Stack) Where() string {
	if len(s) == 0 {
		return ""
	}
	return ", in " + strings.Join(s[:min(len(s), 3)], ", called by ")
}

var (
	// rustPath matches the start of a plain path in Rust's newer scheme: an N for each name after the crate's.
	rustPath = regexp.MustCompile(`^_R((?:N[a-zA-Z])+)C(?:s[0-9a-zA-Z]*_)?`)
	rustHash = regexp.MustCompile(`^h[0-9a-f]{16}$`)
	length   = regexp.MustCompile(`^[1-9][0-9]{0,2}`)
)

// demangle turns a Rust symbol into a path such as orders::total. It returns nothing for one that
// takes more than a path to name, such as a trait's method, so that its caller is named instead.
// A full demangler would run on a guest's text outside every limit.
func demangle(symbol string) string {
	rest, isLegacy := strings.CutPrefix(symbol, "_ZN")
	count := len(symbol)
	if start := rustPath.FindStringSubmatch(symbol); start != nil {
		rest, count = symbol[len(start[0]):], 1+len(start[1])/2
	} else if strings.HasPrefix(symbol, "_R") {
		return ""
	} else if !isLegacy {
		return symbol
	}
	var names []string
	for range count {
		digits := length.FindString(rest)
		n, _ := strconv.Atoi(digits) // zero if there are none
		if rest = rest[len(digits):]; n == 0 || n > len(rest) || strings.Contains(rest[:n], "$") || rustHash.MatchString(rest[:n]) {
			break
		}
		names, rest = append(names, rest[:n]), rest[n:]
	}
	if len(names) < 2 {
		return ""
	}
	return strings.Join(names, "::")
}
