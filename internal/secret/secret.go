// Package secret keeps credentials out of printed values, errors and reports on the configuration.
package secret

import "regexp"

// Hidden stands for a secret.
const Hidden = "(hidden)"

// telling is wide, because a setting that doesn't exist can hold a secret too.
var telling = regexp.MustCompile(`(?i)auth|token|secret|pass|pwd|jaas|api.?key|cookie|credential`)

// InHeader reports whether a header of that name may hold a secret.
func InHeader(name string) bool { return telling.MatchString(name) }

// InURL reports whether that setting of a broker URL may hold a secret. Those that
// should only say where one is count too, as people put the secret itself there.
func InURL(name string) bool { return telling.MatchString(name) || name == "tls_key" }
