// Package matchargs encodes a matcher's arguments, in the same way for consumers and hubs.
package matchargs

import (
	"encoding/json"
	"errors"
	"fmt"
)

// Encode returns args as one JSON value. It returns nil for nil and for an empty
// json.RawMessage. Arguments without a matcher are an error.
func Encode(args any, hasMatcher bool) (json.RawMessage, error) {
	if !hasMatcher && args != nil {
		return nil, errors.New("arguments are given, but no matcher")
	}
	if raw, ok := args.(json.RawMessage); args == nil || ok && len(raw) == 0 {
		return nil, nil
	}
	encoded, err := json.Marshal(args)
	if err != nil {
		return nil, fmt.Errorf("matcher arguments: %w", err)
	}
	return encoded, nil
}
