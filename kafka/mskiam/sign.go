package mskiam

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"

	"github.com/waybill-go/waybill/kafka/internal/renew"
)

const (
	userAgent     = "waybill"
	emptyBodyHash = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
)

// presign returns the URL of the action Connect on host, signed for 15 minutes. Both mechanisms carry it, and
// nothing requests it.
func presign(ctx context.Context, credentials aws.Credentials, region, host string) (*url.URL, error) {
	query := url.Values{"Action": {"kafka-cluster:Connect"}, "X-Amz-Expires": {"900"}}
	request := &http.Request{Method: http.MethodGet, URL: &url.URL{Scheme: "https", Host: host, Path: "/", RawQuery: query.Encode()}}
	signed, _, err := v4.NewSigner().PresignHTTP(ctx, credentials, request, emptyBodyHash, "kafka-cluster", region, time.Now())
	if err != nil {
		return nil, fmt.Errorf("mskiam: sign: %w", err)
	}
	u, err := url.Parse(signed)
	if err != nil { // it would quote the signature
		return nil, fmt.Errorf("mskiam: %q is not a host name", host)
	}
	return u, nil
}

// startBearer begins OAUTHBEARER, whose token is the URL for the region's endpoint.
func startBearer(ctx context.Context, credentials aws.Credentials, region, address string) (sasl.Session, []byte, error) {
	signed, err := presign(ctx, credentials, region, "kafka."+region+".amazonaws.com")
	if err != nil {
		return nil, nil, err
	}
	signed.RawQuery += "&User-Agent=" + userAgent
	_, first, err := oauth.Auth{Token: base64.RawURLEncoding.EncodeToString([]byte(signed.String()))}.AsMechanism().Authenticate(ctx, address)
	return bearerSession{}, first, err
}

// startNative begins AWS_MSK_IAM, whose message is the query of the URL for the broker's host, as JSON.
func startNative(ctx context.Context, credentials aws.Credentials, region, host string) (sasl.Session, []byte, error) {
	signed, err := presign(ctx, credentials, region, host)
	if err != nil {
		return nil, nil, err
	}
	fields := map[string]string{"version": "2020_10_22", "host": host, "user-agent": userAgent}
	for name, values := range signed.Query() {
		fields[strings.ToLower(name)] = values[0]
	}
	first, err := json.Marshal(fields)
	return nativeSession{}, first, err
}

// A bearerSession takes an empty reply for success. Any other says why the token was refused.
type bearerSession struct{}

func (bearerSession) Challenge(reply []byte) (done bool, response []byte, err error) {
	if len(reply) > 0 {
		return false, nil, renew.Refusal("mskiam: the broker refused the token: %.300q", reply)
	}
	return true, nil, nil
}

// A nativeSession ends with the broker's reply, which has the id of its request to IAM.
type nativeSession struct{}

func (nativeSession) Challenge(reply []byte) (done bool, response []byte, err error) {
	if len(reply) == 0 {
		return false, nil, renew.Refusal("mskiam: the broker didn't confirm the login")
	}
	return true, nil, nil
}
