package iggy_test

import (
	"context"
	"errors"
	"net"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/iggy"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/iggyserver"
)

// open reads a URL and opens it with a dialer that only names the address.
func open(t *testing.T, url string) error {
	cfg, err := iggy.ConfigFromURL(expect.Must(broker.ParseURL(url))(t))
	if err != nil {
		return err
	}
	cfg.Dial = func(_ context.Context, _, address string) (net.Conn, error) {
		return nil, errors.New("would dial " + address)
	}
	_, err = iggy.Open(t.Context(), cfg)
	return err
}

func setLogin(t *testing.T, user, password, token string) {
	t.Setenv("WAYBILL_USER", user)
	t.Setenv("WAYBILL_PASSWORD", password)
	t.Setenv("WAYBILL_TOKEN", token)
}

func TestURLs(t *testing.T) {
	setLogin(t, "", "", "")
	expect.Equal(t, iggyserver.ConfigOf(t, "iggy+http://u:p%40ss@h:1/my%20shop?durability=fsync&groups=single&tls=false"+
		"&max_message_bytes=999&delivery_timeout=1s&request_timeout=2s&refresh_interval=3s&session_timeout=4s"), iggy.Config{
		Address: "h:1", Transport: iggy.HTTP, Stream: "my shop", User: "u", Password: "p@ss", AllowCleartext: true,
		Durability: iggy.Fsync, Groups: iggy.Single, MaxMessageBytes: 999,
		DeliveryTimeout: time.Second, RequestTimeout: 2 * time.Second, RefreshInterval: 3 * time.Second, SessionTimeout: 4 * time.Second,
	})
	for url, want := range map[string]string{
		"iggy://u:p@localhost/s":                     "would dial localhost:8090",
		"iggy+http://[::1]/s?token=t":                "would dial [::1]:3000",
		"iggy://u:p@iggy.test/s?tls=true":            "would dial iggy.test:8090",
		"iggy://u:p@iggy.test/s?tls=false":           "would dial iggy.test:8090",
		"iggy://u:p@iggy.test/s":                     "unencrypted",
		"iggy://u:p@localhost":                       "name the stream",
		"iggy://u@localhost/s":                       "needs a user and a password",
		"iggy://u:p@localhost/s?token=t":             "not both",
		"iggy://u:p@localhost/s?linger=1s":           `unknown setting "linger"`,
		"iggy://u:p@localhost/s?request_timeout=-1s": "negative",
		"iggy://u:p@localhost/s?session_timeout=1ms": "at least 1s",
	} {
		expect.Says(t, open(t, url), want)
	}
	for _, url := range []string{
		"iggy+http://u:p@localhost/s?groups=balanced", "iggy://u:p@localhost/s?durability=quorum", "iggy://u:p@localhost:1,localhost:2/s",
	} {
		expect.Is(t, open(t, url), errors.ErrUnsupported)
	}
}

func TestTheURLChoosesAmongTheEnvironmentsLogins(t *testing.T) {
	setLogin(t, "env-user", "env-password", "env-token")
	t.Setenv("OTHER", "other")
	for url, want := range map[string][3]string{
		"iggy://h/s":                    {"", "", "env-token"},
		"iggy://h/s?token_env=OTHER":    {"", "", "other"},
		"iggy://u@h/s":                  {"u", "env-password", ""},
		"iggy://h/s?password_env=OTHER": {"env-user", "other", ""},
	} {
		cfg := iggyserver.ConfigOf(t, url)
		expect.Equal(t, [3]string{cfg.User, cfg.Password, cfg.Token}, want)
	}
}
