package keynames

import (
	"cmp"
	"regexp"
	"strings"
)

// RegistryPrefix may stand before any key of the schema registry's client, and must before its URL and its TLS keys.
const RegistryPrefix = "schema.registry."

// RegistryURL is the key of the schema registry's address.
const RegistryURL = RegistryPrefix + "url"

var prefixIsOptional = regexp.MustCompile(`^(basic\.auth|bearer\.auth|request\.header)\.|` +
	`^(http\.(connect|read)\.timeout\.ms|proxy\.(host|port)|max\.retries|retries\.(max\.)?wait\.ms|url\.randomize)$`)

// canonicalRegistryKey returns the usual spelling of a key that may have RegistryPrefix.
func canonicalRegistryKey(key string) string {
	switch rest, prefixed := strings.CutPrefix(key, RegistryPrefix); {
	case !prefixed:
		return key
	case prefixIsOptional.MatchString(rest):
		return rest
	default:
		return RegistryPrefix + cmp.Or(Aliases[rest], rest)
	}
}
