package mskiam

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go/logging"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/kafka/internal/renew"
)

// An identity is what a login signs with.
type identity struct {
	credentials aws.Credentials
	region      string // for a broker whose name has none
}

// undatedLife is given to credentials that state no end, so that keys rewritten in the shared files are
// read after half of it.
const undatedLife = 2 * time.Minute

// fetchIdentity sets the SDK up anew each time, since that reads its files only once. region may be "".
func (c Config) fetchIdentity(ctx context.Context, region string) (id identity, expires time.Time, err error) {
	sdk, err := c.loadSDK(ctx, region)
	if err != nil {
		return id, expires, renew.Refusal("read the AWS settings: %v", err)
	}
	if sdk.Region == "" {
		return id, expires, renew.Refusal("the broker's host name has no AWS region: set $AWS_REGION, or aws_region in the URL")
	}
	provider := sdk.Credentials
	if c.RoleARN != "" {
		client := sts.NewFromConfig(sdk, func(o *sts.Options) { o.Region = cmp.Or(c.STSRegion, o.Region) })
		provider = stscreds.NewAssumeRoleProvider(client, c.RoleARN, func(o *stscreds.AssumeRoleOptions) {
			o.RoleSessionName, o.Duration = c.RoleSessionName, time.Hour // the longest that every role allows
			if c.RoleExternalID != "" {
				o.ExternalID = &c.RoleExternalID
			}
		})
	}
	credentials, err := provider.Retrieve(ctx)
	switch {
	case err != nil:
		return id, expires, classify(err, ctx.Err() != nil)
	case !credentials.HasKeys():
		return id, expires, renew.Refusal("the AWS credentials have no keys")
	case credentials.CanExpire:
		expires = credentials.Expires
	default:
		expires = time.Now().Add(undatedLife)
	}
	return identity{credentials, sdk.Region}, expires, nil
}

func (c Config) loadSDK(ctx context.Context, region string) (aws.Config, error) {
	return awsconfig.LoadDefaultConfig(ctx,
		awsconfig.WithRegion(region),
		awsconfig.WithSharedConfigProfile(c.Profile),
		awsconfig.WithCredentialsProvider(c.Credentials),
		awsconfig.WithLogger(logging.Nop{}),
		// An idle connection would outlive the broker's Close.
		awsconfig.WithHTTPClient(awshttp.NewBuildableClient().WithTransportOptions(func(t *http.Transport) { t.DisableKeepAlives = true })),
		// The SDK would make up a new session name each time.
		awsconfig.WithAssumeRoleCredentialOptions(func(o *stscreds.AssumeRoleOptions) {
			o.RoleSessionName = cmp.Or(o.RoleSessionName, c.RoleSessionName)
		}),
		awsconfig.WithWebIdentityRoleCredentialOptions(func(o *stscreds.WebIdentityRoleOptions) {
			o.RoleSessionName = cmp.Or(o.RoleSessionName, c.RoleSessionName)
		}),
	)
}

// classify tells an outage from a refusal.
func classify(err error, timedOut bool) error {
	if _, ok := errors.AsType[*processcreds.ProviderError](err); ok { // it may quote the program's output
		return renew.Outage("get AWS credentials: the profile's credential_process failed, or printed no valid credentials")
	}
	_, network := errors.AsType[*net.OpError](err)
	if timedOut || network || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, broker.ErrUnavailable) || isTransient(err) {
		return renew.Outage("get AWS credentials: %v", err)
	}
	return renew.Refusal("get AWS credentials: %v", err)
}

func isTransient(err error) bool {
	var reply interface{ HTTPStatusCode() int }
	if errors.As(err, &reply) && (reply.HTTPStatusCode() == http.StatusTooManyRequests || reply.HTTPStatusCode() >= http.StatusInternalServerError) {
		return true
	}
	return retry.IsErrorRetryables(retry.DefaultRetryables).IsErrorRetryable(err).Bool()
}
