// Package mskiam logs in to Amazon MSK with AWS IAM credentials, as the SASL mechanism AWS_MSK_IAM or as
// OAUTHBEARER with a signed token. It is tested on its signatures only, and has not run against MSK.
//
// Importing it enables sasl=aws-msk-iam and sasl=aws-msk-iam-oauth in broker URLs, and AWS's login module and
// callback handlers in properties files, on both Kafka backends:
//
//	import _ "github.com/waybill-go/waybill/kafka/mskiam"
//
// In Go, put the result of [New] in kafka.SASL.Custom.
package mskiam

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"regexp"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/waybill-go/waybill/internal/logins"
	"github.com/waybill-go/waybill/internal/secret"
	"github.com/waybill-go/waybill/kafka/internal/renew"
)

func init() {
	logins.IAM.Register(func(s logins.IAMSettings) (sasl.Mechanism, error) {
		cfg := Config{
			OAuthBearer: s.OAuthBearer, Region: s.Region, Profile: s.Profile,
			RoleARN: s.RoleARN, RoleSessionName: s.RoleSessionName, RoleExternalID: s.RoleExternalID, STSRegion: s.STSRegion,
		}
		if s.AccessKeyID != "" {
			cfg.Credentials = credentials.NewStaticCredentialsProvider(s.AccessKeyID, s.SecretAccessKey, s.SessionToken)
		}
		return New(cfg)
	})
}

// Config says whose credentials to use. The zero Config finds them as the AWS SDK does: in the environment,
// the shared files, or the role of the pod, task or instance.
type Config struct {
	// OAuthBearer logs in with the mechanism OAUTHBEARER, in place of AWS_MSK_IAM. MSK takes both.
	OAuthBearer bool
	// Region is the cluster's. Default: the one in the broker's host name, or else the SDK's, such as $AWS_REGION.
	Region string

	// Profile names a profile in the shared files.
	Profile string
	// Credentials replaces the SDK's search and Profile.
	Credentials aws.CredentialsProvider

	// RoleARN is a role to assume with those credentials.
	RoleARN string
	// RoleSessionName is part of the identity, which must not change when a connection logs in again. So it is
	// also given to a profile's or a web identity's role that has none. Default "waybill".
	RoleSessionName string
	// RoleExternalID goes with RoleARN, if the role's trust policy asks for one.
	RoleExternalID string
	// STSRegion is where RoleARN is assumed. Default: the cluster's region.
	STSRegion string
}

// LogValue implements slog.LogValuer, and leaves out secrets.
func (c Config) LogValue() slog.Value { return secret.Fields(c, "Credentials", "RoleExternalID") }

// Format prints what LogValue gives.
func (c Config) Format(w fmt.State, _ rune) { secret.Format(w, c) }

const regionPattern = `[a-z]{2,}(?:-[a-z]+)+-\d+`

var (
	regionName  = regexp.MustCompile(`^(` + regionPattern + `|aws(-[a-z]+)*-global|)$`)
	brokerHost  = regexp.MustCompile(`\.kafka(?:-[a-z]+)?\.(` + regionPattern + `)\.`)
	sessionName = regexp.MustCompile(`^[\w+=,.@-]{2,64}$`)
)

// New checks the settings, and contacts no server. The mechanism can be shared among brokers, and needs no
// closing. It renews credentials after half of their life.
//
// A login fails with broker.ErrUnavailable if the source of the credentials doesn't answer, and with
// broker.ErrAuth if that refuses or has none.
func New(cfg Config) (sasl.Mechanism, error) {
	cfg.RoleSessionName = cmp.Or(cfg.RoleSessionName, "waybill")
	switch {
	case cfg.Credentials != nil && cfg.Profile != "":
		return nil, errors.New("mskiam: give credentials or a profile, not both")
	case cfg.RoleARN != "" && !arn.IsARN(cfg.RoleARN):
		return nil, errors.New("mskiam: the role must be an ARN, such as arn:aws:iam::123456789012:role/orders")
	case cfg.RoleARN == "" && cfg.RoleExternalID != "":
		return nil, errors.New("mskiam: an external id needs a role")
	case !sessionName.MatchString(cfg.RoleSessionName):
		return nil, errors.New("mskiam: a role session name has 2 to 64 letters, digits or any of _+=,.@-")
	case !regionName.MatchString(cfg.Region) || !regionName.MatchString(cfg.STSRegion):
		return nil, errors.New("mskiam: a region must be a name such as eu-west-1")
	}
	return &mechanism{cfg: cfg, identity: renew.New[identity](time.Hour)}, nil
}

type mechanism struct {
	cfg      Config
	identity *renew.Cache[identity]
}

func (m *mechanism) Name() string {
	if m.cfg.OAuthBearer {
		return "OAUTHBEARER"
	}
	return "AWS_MSK_IAM"
}

func (m *mechanism) Authenticate(ctx context.Context, address string) (sasl.Session, []byte, error) {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return nil, nil, err
	}
	region := m.cfg.Region
	if match := brokerHost.FindStringSubmatch(strings.ToLower(host)); match != nil {
		region = cmp.Or(region, match[1])
	}
	id, err := m.identity.Get(ctx, func(ctx context.Context) (identity, time.Time, error) { return m.cfg.fetchIdentity(ctx, region) })
	if err != nil {
		return nil, nil, fmt.Errorf("mskiam: %w", err)
	}
	region = cmp.Or(region, id.region)
	if m.cfg.OAuthBearer {
		return startBearer(ctx, id.credentials, region, address)
	}
	return startNative(ctx, id.credentials, region, host)
}

// Format keeps fmt away from the credentials.
func (m *mechanism) Format(w fmt.State, _ rune) { fmt.Fprint(w, m.Name()) }
