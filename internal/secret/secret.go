// Package secret keeps credentials out of printed values, errors and reports on the configuration.
package secret

import (
	"regexp"
	"strings"
)

// Hidden stands for a secret.
const Hidden = "(hidden)"

// telling is wide, because a setting that doesn't exist can hold a secret too.
var telling = regexp.MustCompile(`(?i)auth|token|secret|pass|pwd|jaas|api.?key|cookie|credential`)

// InHeader reports whether a header of that name may hold a secret.
func InHeader(name string) bool { return telling.MatchString(name) }

// InURL reports whether that setting of a broker URL may hold a secret, and not just say where one is.
func InURL(name string) bool {
	return telling.MatchString(name) && !strings.HasSuffix(name, "_env") && !strings.HasSuffix(name, "_file")
}
