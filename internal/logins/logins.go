// Package logins lets broker URLs and properties files ask for the Kafka logins that have packages of their
// own, without linking those. Each such package registers itself here when it is imported.
package logins

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/sasl"
)

// KerberosSettings has the fields of kerberos.Config.
type KerberosSettings struct{ Principal, Keytab, TicketCache, ServiceName, Krb5Conf string }

// IAMSettings has the fields of mskiam.Config, with fixed keys in place of a provider.
type IAMSettings struct {
	OAuthBearer                                         bool
	Region, Profile                                     string
	RoleARN, RoleSessionName, RoleExternalID, STSRegion string
	AccessKeyID, SecretAccessKey, SessionToken          string
}

// The logins.
var (
	Kerberos = Login[KerberosSettings]{name: "Kerberos", folder: "kerberos"}
	IAM      = Login[IAMSettings]{name: "AWS MSK IAM", folder: "mskiam"}
)

// A Login makes mechanisms from settings of type S, if its package is linked.
type Login[S any] struct {
	name, folder string
	build        func(S) (sasl.Mechanism, error)
}

// Register is for the init function of the login's package.
func (l *Login[S]) Register(build func(S) (sasl.Mechanism, error)) { l.build = build }

// New returns a mechanism, or errors.ErrUnsupported with the import that the program lacks.
func (l *Login[S]) New(settings S) (sasl.Mechanism, error) {
	if l.build == nil {
		return nil, fmt.Errorf(`%w: for %s, the program must import _ "github.com/waybill-go/waybill/kafka/%s"`,
			errors.ErrUnsupported, l.name, l.folder)
	}
	return l.build(settings)
}
