// Package logins_test has the tests of the Kerberos and AWS logins that need both backends or package config.
package logins_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/waybill-go/waybill/config"
	_ "github.com/waybill-go/waybill/kafka/kerberos"
	_ "github.com/waybill-go/waybill/kafka/mskiam"
	"github.com/waybill-go/waybill/test/awsenv"
	"github.com/waybill-go/waybill/test/expect"
)

// TestMain keeps the tests away from this machine's credentials, and from any server but their own.
func TestMain(m *testing.M) {
	awsenv.Isolate()
	os.Setenv("KRB5_CONFIG", os.DevNull)
	os.Setenv("KRB5CCNAME", os.DevNull)
	goleak.VerifyTestMain(m)
}

func write(t testing.TB, dir, name string, lines ...string) string {
	path := filepath.Join(dir, name)
	expect.OK(t, os.WriteFile(path, []byte(strings.Join(lines, "\n")), 0o600))
	return path
}

// producer loads the lines as a client.properties in dir.
func producer(t testing.TB, dir string, lines ...string) (*config.Producer, error) {
	return expect.Must(config.Load(write(t, dir, "client.properties", lines...)))(t).Producer("")
}
