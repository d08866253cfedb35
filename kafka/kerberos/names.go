package kerberos

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"github.com/jcmturner/gokrb5/v8/iana/nametype"
	"github.com/jcmturner/gokrb5/v8/types"
)

// A principal is the name of a user or a service.
type principal struct{ name, realm string }

func principalOf(parts []string, realm string) principal {
	return principal{strings.Join(parts, "/"), realm}
}

// grantingService is the service in realm that gives tickets for the services of target.
func grantingService(target, realm string) principal { return principal{"krbtgt/" + target, realm} }

func (p principal) String() string { return p.name + "@" + p.realm }

// matches reports whether a setting names p. It may leave out the realm, and an empty one matches all.
func (p principal) matches(setting string) bool {
	return setting == "" || setting == p.name || setting == p.String()
}

func (p principal) wire() types.PrincipalName {
	if strings.HasPrefix(p.name, "krbtgt/") {
		return types.NewPrincipalName(nametype.KRB_NT_SRV_INST, p.name)
	}
	return types.NewPrincipalName(nametype.KRB_NT_PRINCIPAL, p.name)
}

// storeType matches the type in a name such as FILE:/path or KEYRING:persistent:1000, and not a drive letter.
var storeType = regexp.MustCompile(`^([A-Za-z]{2,}):(?://)?`)

const maxFileMiB = 4

// readStore reads a keytab or a ticket cache.
func readStore(name string) ([]byte, error) {
	if prefix := storeType.FindStringSubmatch(name); prefix != nil {
		if kind := strings.ToUpper(prefix[1]); kind != "FILE" && kind != "WRFILE" {
			return nil, fmt.Errorf("only the type FILE can be read, and not %s", kind)
		}
		name = name[len(prefix[0]):]
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileMiB<<20+1))
	if len(data) > maxFileMiB<<20 {
		return nil, fmt.Errorf("%s is larger than %d MiB", name, maxFileMiB)
	}
	return data, err
}
