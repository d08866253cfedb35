package kafkago

import (
	"context"
	"fmt"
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
	account := scram.Auth{User: s.User, Pass: s.Password, IsToken: s.DelegationToken}
	switch s.Mechanism {
	case kafka.Plain:
		return plain.Mechanism{Username: s.User, Password: s.Password}
	case kafka.OAuthBearer:
		return bearer{s.Token, s.Extensions}
	case kafka.ScramSHA256:
		return scramMechanism{account.AsSha256Mechanism()}
	case kafka.ScramSHA512:
		return scramMechanism{account.AsSha512Mechanism()}
	}
	return nil
}

// scramMechanism is franz-go's SCRAM. kafka-go's knows no delegation tokens, and
// normalizes a password, which the server doesn't.
type scramMechanism struct{ franz.Mechanism }

func (m scramMechanism) Start(ctx context.Context) (sasl.StateMachine, []byte, error) {
	session, first, err := m.Authenticate(ctx, "")
	return scramSession{session}, first, err
}

type scramSession struct{ franz.Session }

func (s scramSession) Next(_ context.Context, challenge []byte) (done bool, response []byte, err error) {
	return s.Challenge(challenge)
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
