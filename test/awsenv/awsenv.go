// Package awsenv keeps the AWS SDK, in a test, away from the machine's credentials and from any server but the
// test's own.
package awsenv

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"
)

// Nowhere is a URL on loopback at which nothing can listen.
const Nowhere = "http://127.0.0.1:0"

// STSEnv names the variable with the URL of STS. The SDK ignores AWS_ENDPOINT_URL for a profile's role.
const STSEnv = "AWS_ENDPOINT_URL_STS"

// Isolate is for TestMain. It also sets a dead proxy, which stops any request that the endpoints miss.
func Isolate() {
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "AWS_") {
			os.Unsetenv(name)
		}
	}
	for name, value := range map[string]string{
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_EC2_METADATA_SERVICE_ENDPOINT": Nowhere, "AWS_ENDPOINT_URL": Nowhere,
		STSEnv: Nowhere, "HTTPS_PROXY": Nowhere, "HTTP_PROXY": Nowhere, "NO_PROXY": "127.0.0.1",
		"AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull, "AWS_MAX_ATTEMPTS": "1",
	} {
		os.Setenv(name, value)
	}
}

// STS serves AssumeRole until the test ends. keyID gives the access key's id for each request, or "" for an
// outage. The credentials expire at once, so that every login asks again.
func STS(t testing.TB, keyID func(*http.Request) string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = r.ParseForm() // a bad form shows as missing values
		id := keyID(r)
		if id == "" {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintf(w, `<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>%s</AccessKeyId>
			<SecretAccessKey>test-only</SecretAccessKey><SessionToken>test-only</SessionToken><Expiration>%s</Expiration>
			</Credentials></AssumeRoleResult></AssumeRoleResponse>`, id, time.Now().UTC().Format(time.RFC3339))
	}))
	t.Cleanup(server.Close)
	t.Setenv(STSEnv, server.URL)
}
