// Package secret keeps credentials out of printed values, errors and reports on the configuration.
package secret

import "regexp"

// Hidden stands for a secret.
const Hidden = "(hidden)"

// secretName matches the names of fields, headers and settings that may hold a secret. It matches
// widely, because a misspelled or unknown setting can hold one too.
var secretName = regexp.MustCompile(`(?i)auth|token|secret|pass|pwd|jaas|api.?key|cookie|credential`)

// InHeader reports whether a header of that name may hold a secret.
func InHeader(name string) bool { return secretName.MatchString(name) }

// InURL reports whether that setting of a broker URL may hold a secret. That includes settings such as
// token_env, which should only say where the secret is, because people put the secret itself there.
func InURL(name string) bool { return secretName.MatchString(name) || name == "tls_key" }
