package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/urlconfig"
)

// SASL holds credentials. The zero SASL sends none.
type SASL struct {
	Mechanism      Mechanism
	User, Password string
	// DelegationToken says that User and Password are the id and the HMAC of a
	// delegation token. It needs a SCRAM mechanism.
	DelegationToken bool
	// Token returns a bearer token for OAuthBearer. It is called for each new
	// connection and each re-authentication, so it can renew the token.
	Token func(context.Context) (string, error)
	// Extensions go to the server with each token.
	Extensions map[string]string
	// Custom is a mechanism from package kerberos or mskiam, one of franz-go's, or your own, in
	// place of all the fields above. It is called for each new connection and each
	// re-authentication, from several goroutines at once. If its error wraps
	// broker.ErrUnavailable, the login is tried again as in any outage. Waybill never closes
	// it, even if it has a Close method.
	Custom sasl.Mechanism
	// AllowCleartext lets Plain and OAuthBearer, or a Custom mechanism of either
	// name or AWS_MSK_IAM, send their secret to another machine without TLS.
	AllowCleartext bool
}

// A Mechanism is a way of SASL authentication.
type Mechanism string

// The SASL mechanisms.
const (
	Plain       Mechanism = "plain"
	ScramSHA256 Mechanism = "scram-sha-256"
	ScramSHA512 Mechanism = "scram-sha-512"
	OAuthBearer Mechanism = "oauthbearer"
)

func (c Config) checkSASL() error {
	s := c.SASL
	name, builtIn := s.Mechanism, s.Mechanism != "" || s.User != "" || s.Password != "" || s.Token != nil
	switch {
	case s.Custom != nil && (builtIn || s.DelegationToken || len(s.Extensions) > 0):
		return errors.New("SASL.Custom brings its own credentials: leave the other fields of SASL empty, apart from AllowCleartext")
	case s.Custom != nil:
		name = Mechanism(strings.ToLower(s.Custom.Name()))
	case builtIn:
		if err := s.checkCredentials(); err != nil {
			return err
		}
	}
	sendsSecret := name == Plain || name == OAuthBearer || name == "aws_msk_iam" // whose signature can be replayed
	if sendsSecret && c.TLS == nil && !s.AllowCleartext && slices.ContainsFunc(c.Brokers, urlconfig.Remote) {
		return fmt.Errorf("SASL %s would send its secret unencrypted: turn TLS on, "+
			"or accept that with tls=false in the URL or SASL.AllowCleartext", name)
	}
	return nil
}

func (s SASL) checkCredentials() error {
	if err := urlconfig.OneOf("SASL mechanism", s.Mechanism, Plain, ScramSHA256, ScramSHA512, OAuthBearer); err != nil {
		return err
	}
	switch {
	case s.Mechanism == OAuthBearer && s.Token == nil:
		return errors.New("SASL oauthbearer needs a token")
	case s.Mechanism != OAuthBearer && (s.User == "" || s.Password == ""):
		return fmt.Errorf("SASL %s needs a user and a password", s.Mechanism)
	case s.DelegationToken && s.Mechanism != ScramSHA256 && s.Mechanism != ScramSHA512:
		return errors.New("a delegation token needs a SCRAM mechanism")
	}
	return nil
}

// mechanism returns nil for the zero SASL.
func (s SASL) mechanism() sasl.Mechanism {
	if s.Custom != nil {
		return sharedMechanism{s.Custom}
	}
	switch s.Mechanism {
	case Plain:
		return plain.Auth{User: s.User, Pass: s.Password}.AsMechanism()
	case ScramSHA256:
		return scram.Auth{User: s.User, Pass: s.Password, IsToken: s.DelegationToken}.AsSha256Mechanism()
	case ScramSHA512:
		return scram.Auth{User: s.User, Pass: s.Password, IsToken: s.DelegationToken}.AsSha512Mechanism()
	case OAuthBearer:
		return sharedMechanism{oauth.Oauth(func(ctx context.Context) (oauth.Auth, error) {
			token, err := s.Token(ctx)
			return oauth.Auth{Token: token, Extensions: s.Extensions}, err
		})}
	}
	return nil
}

// A sharedMechanism hides a mechanism's Close method. franz-go would call it when the first of our clients
// closes, while the others still need to log in.
type sharedMechanism struct{ sasl.Mechanism }

// Authenticate marks an outage as temporary. Otherwise franz-go would fail the queued messages after a minute
// of it, before their delivery time-out.
func (m sharedMechanism) Authenticate(ctx context.Context, address string) (sasl.Session, []byte, error) {
	session, first, err := m.Mechanism.Authenticate(ctx, address)
	if errors.Is(err, broker.ErrUnavailable) {
		err = temporaryError{err}
	}
	return session, first, err
}

type temporaryError struct{ error }

func (e temporaryError) Unwrap() error { return e.error }
func (temporaryError) Temporary() bool { return true }
