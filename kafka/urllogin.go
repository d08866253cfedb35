package kafka

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/waybill-go/waybill/internal/logins"
	"github.com/waybill-go/waybill/internal/urlconfig"
)

// The values of sasl in a URL that become a SASL.Custom.
const (
	urlKerberos  Mechanism = "gssapi"
	urlIAM       Mechanism = "aws-msk-iam"
	urlIAMBearer Mechanism = "aws-msk-iam-oauth"
)

const urlMechanisms = "plain, scram-sha-256, scram-sha-512, oauthbearer, gssapi, aws-msk-iam or aws-msk-iam-oauth"

// saslFromURL reads the settings that docs/logins.md lists.
func saslFromURL(u *url.URL, s *urlconfig.Settings) SASL {
	name := Mechanism(strings.ReplaceAll(strings.ToLower(s.String("sasl")), "_", "-"))
	user, password, token, tokenFile := s.User(), s.Password(), s.Token(), s.String("token_file")
	// Secrets in the environment don't count, since they go only to a cluster whose URL asks for them.
	hasSecrets := u.User != nil || tokenFile+s.String("token")+s.String("token_env")+s.String("password_env") != ""
	custom, isCustom := customFromURL(name, s)
	login := SASL{Mechanism: name}
	switch {
	case isCustom && hasSecrets:
		s.Fail("sasl=%s takes no user, password or token: it has settings of its own", name)
		return SASL{}
	case isCustom:
		return SASL{Custom: custom}
	case name == "":
		if hasSecrets {
			s.Fail("credentials need a mechanism: add sasl=plain, scram-sha-256, scram-sha-512 or oauthbearer")
		}
	case name == Plain, name == ScramSHA256, name == ScramSHA512:
		login.User, login.Password = user, password
	case name != OAuthBearer:
		s.Fail("the SASL mechanism %q is not one of %s: %w", name, urlMechanisms, errors.ErrUnsupported)
	case tokenFile != "":
		login.Token = func(context.Context) (string, error) {
			text, err := urlconfig.ReadSecret(tokenFile)
			if err != nil {
				return "", fmt.Errorf("token_file: %w", err)
			}
			return strings.TrimSpace(string(text)), nil
		}
	case token != "":
		login.Token = func(context.Context) (string, error) { return token, nil }
	}
	return login
}

// customFromURL makes the mechanism if name is that of a login with a package of its own.
func customFromURL(name Mechanism, s *urlconfig.Settings) (mechanism sasl.Mechanism, isCustom bool) {
	kerberos := logins.KerberosSettings{
		Principal: s.String("kerberos_principal"), Keytab: s.String("kerberos_keytab"), TicketCache: s.String("kerberos_cache"),
		ServiceName: s.String("kerberos_service"), Krb5Conf: s.String("kerberos_config"),
	}
	iam := logins.IAMSettings{
		Region: s.String("aws_region"), Profile: s.String("aws_profile"), STSRegion: s.String("aws_sts_region"),
		RoleARN: s.String("aws_role_arn"), RoleSessionName: s.String("aws_role_session_name"), RoleExternalID: s.String("aws_role_external_id"),
	}
	isIAM := name == urlIAM || name == urlIAMBearer
	var err error
	switch {
	case name != urlKerberos && kerberos != (logins.KerberosSettings{}):
		s.Fail("the kerberos_ settings need sasl=%s", urlKerberos)
	case !isIAM && iam != (logins.IAMSettings{}):
		s.Fail("the aws_ settings need sasl=%s or %s", urlIAM, urlIAMBearer)
	case name == urlKerberos:
		mechanism, err = logins.Kerberos.New(kerberos)
	case isIAM:
		iam.OAuthBearer = name == urlIAMBearer
		mechanism, err = logins.IAM.New(iam)
	}
	if err != nil {
		s.Fail("%w", err)
	}
	return mechanism, isIAM || name == urlKerberos
}
