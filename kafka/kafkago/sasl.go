package kafkago

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/segmentio/kafka-go/sasl"
	"github.com/segmentio/kafka-go/sasl/plain"
	franz "github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/kafka"
)

// mechanism returns nil for the zero SASL.
func mechanism(s kafka.SASL) sasl.Mechanism {
	if s.Custom != nil {
		return franzMechanism{s.Custom}
	}
	// SCRAM is franz-go's. kafka-go's knows no delegation tokens, and normalizes a password, which the server doesn't.
	account := scram.Auth{User: s.User, Pass: s.Password, IsToken: s.DelegationToken}
	switch s.Mechanism {
	case kafka.Plain:
		return plain.Mechanism{Username: s.User, Password: s.Password}
	case kafka.OAuthBearer:
		return bearer{s.Token, s.Extensions}
	case kafka.ScramSHA256:
		return franzMechanism{account.AsSha256Mechanism()}
	case kafka.ScramSHA512:
		return franzMechanism{account.AsSha512Mechanism()}
	}
	return nil
}

// A franzMechanism is a mechanism of franz-go's in kafka-go's terms.
type franzMechanism struct{ franz.Mechanism }

func (m franzMechanism) Start(ctx context.Context) (sasl.StateMachine, []byte, error) {
	server := sasl.MetadataFromContext(ctx)
	session, first, err := m.Authenticate(ctx, net.JoinHostPort(server.Host, strconv.Itoa(server.Port)))
	return &franzSession{session: session}, first, err
}

type franzSession struct {
	session franz.Session
	done    bool
}

// Next goes one more round if the session ends with a last message, as Kerberos does.
// kafka-go sends nothing after "done".
func (s *franzSession) Next(_ context.Context, challenge []byte) (done bool, response []byte, err error) {
	if !s.done {
		s.done, response, err = s.session.Challenge(challenge)
	}
	return s.done && len(response) == 0, response, err
}

// bearer is OAUTHBEARER (RFC 7628), which kafka-go lacks.
type bearer struct {
	token      func(context.Context) (string, error)
	extensions map[string]string
}

func (bearer) Name() string { return "OAUTHBEARER" }

func (b bearer) Start(ctx context.Context) (sasl.StateMachine, []byte, error) {
	const separator = "\x01"
	token, err := b.token(ctx)
	if err != nil {
		return nil, nil, err
	}
	parts := []string{"n,,", "auth=Bearer " + token}
	for name, value := range b.extensions {
		parts = append(parts, name+"="+value)
	}
	if strings.Contains(strings.Join(parts, ""), separator) {
		return nil, nil, fmt.Errorf("%w: the token or an extension has a control character", broker.ErrAuth)
	}
	return b, []byte(strings.Join(parts, separator) + separator + separator), nil
}

// Next takes an empty challenge for success. Any other says why the token was refused.
func (bearer) Next(_ context.Context, challenge []byte) (done bool, response []byte, err error) {
	if len(challenge) > 0 {
		return false, nil, fmt.Errorf("the token was refused: %.200q", challenge)
	}
	return true, nil, nil
}
