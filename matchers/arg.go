package matchers

import (
	"fmt"

	"github.com/waybill-go/waybill/internal/jsonpath"
)

// A Value is what a built-in matcher compares with: fixed text, or an [Arg].
type Value interface{ string | []byte | Arg }

// An Arg is a placeholder for a part of each wait's arguments, so that one matcher can serve
// every wait. It is a path like that of [JSONPath]: "orderNo" for a member, or "@this" for the
// whole. A wait fails if its arguments have nothing at that path.
type Arg string

// An operand returns the text that a built-in matcher compares with, given a wait's arguments.
type operand func(args []byte) (string, error)

func operandOf[V Value](value V) operand {
	text := string(value)
	if _, ok := any(value).(Arg); !ok {
		return func([]byte) (string, error) { return text, nil }
	}
	path, invalid := jsonpath.Compile(text)
	return func(args []byte) (string, error) {
		if invalid != nil {
			return "", fmt.Errorf("matchers.Arg: %w", invalid)
		}
		if len(args) == 0 {
			return "", fmt.Errorf("matcher arguments: there are none, and %q is needed", text)
		}
		doc, err := jsonpath.Parse(args)
		if err != nil {
			return "", fmt.Errorf("matcher arguments: %w", err)
		}
		want, found := path.Value(doc)
		if !found {
			return "", fmt.Errorf("matcher arguments: %q is missing", text)
		}
		return want, nil
	}
}
