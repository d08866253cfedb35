package iggyserver

import (
	"os"
	"os/exec"
	"testing"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/iggy"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/faultnet"
	"github.com/waybill-go/waybill/test/testbed"
)

// The variables that hold the URLs of real Iggy servers.
const (
	Env     = "WAYBILL_TEST_IGGY"      // 0.8 over TCP
	HTTPEnv = "WAYBILL_TEST_IGGY_HTTP" // the same server over HTTP
	NextEnv = "WAYBILL_TEST_IGGY_NEXT" // the 0.9 line over HTTP
)

// ConfigOf returns the settings in an Iggy URL.
func ConfigOf(t testing.TB, url string) iggy.Config {
	t.Helper()
	return expect.Must(iggy.ConfigFromURL(expect.Must(broker.ParseURL(url))(t)))(t)
}

// Faulty connects to the Iggy at url through a network that the test can break.
func Faulty(t testing.TB, url string) (*iggy.Broker, *faultnet.Net) {
	t.Helper()
	cfg, network := ConfigOf(t, url), testbed.Network(t)
	cfg.Dial = network.Dial
	return testbed.Closing(t, expect.Must(iggy.Open(expect.Context(t), cfg))(t)), network
}

// Own starts a server that only this test uses, or skips the test if the program is missing. env is
// one of the variables above, and chooses the server's version and the transport of the URL that is
// returned.
func Own(t testing.TB, env string, options Options) (server *Server, url string) {
	t.Helper()
	expect.Env(t, env)
	options.Program = Program
	if env == NextEnv {
		options.Program = os.Getenv(NextProgramEnv)
	}
	if _, err := exec.LookPath(options.Program); err != nil {
		t.Skipf("SKIPPED: starts its own server, from %s on PATH or, for 0.9, $%s", Program, NextProgramEnv)
	}
	server = expect.Must(Start(expect.Context(t), t.TempDir(), options))(t)
	t.Cleanup(server.Kill)
	if env == Env {
		return server, server.URL()
	}
	return server, server.HTTPURL()
}
