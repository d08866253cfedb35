package transport

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
)

// pathSegment returns a stream's or topic's name as a segment of a URL path, with its leading slash.
func pathSegment(kind, name string) (string, error) {
	if _, numeric := numericID(name); numeric {
		return "", fmt.Errorf("over HTTP, Iggy takes the %s name %q for the id of another %s: %w", kind, name, kind, errors.ErrUnsupported)
	}
	return escapeSegment(kind, name)
}

// escapeSegment is pathSegment for a name that may be a number. It refuses "." and "..", which a proxy
// would resolve to another path even if they were escaped.
func escapeSegment(kind, name string) (string, error) {
	for part := range strings.SplitSeq(name, "/") {
		if part == "." || part == ".." {
			return "", fmt.Errorf("over HTTP, the %s name %q reads as a relative path: %w", kind, name, errors.ErrUnsupported)
		}
	}
	return "/" + url.PathEscape(name), CheckName(kind, name)
}
