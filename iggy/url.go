package iggy

import (
	"errors"
	"net/url"
	"strings"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/urlconfig"
)

const httpScheme = "iggy+http"

func init() {
	open := urlconfig.Opener(ConfigFromURL, Open)
	broker.Register("iggy", open)
	broker.Register(httpScheme, open)
}

// ConfigFromURL reads the settings in a URL from broker.ParseURL, for a program
// that adds some of its own before Open. docs/iggy.md lists them.
func ConfigFromURL(u *url.URL) (Config, error) {
	s := urlconfig.Of(u)
	cfg := Config{
		Address:         u.Host,
		Transport:       TCP,
		Stream:          strings.Trim(u.Path, "/"),
		Durability:      Durability(strings.ToLower(s.String("durability"))),
		MaxMessageBytes: s.Int("max_message_bytes"),
		DeliveryTimeout: s.Duration("delivery_timeout"),
		RequestTimeout:  s.Duration("request_timeout"),
		Groups:          Groups(strings.ToLower(s.String("groups"))),
		SessionTimeout:  s.Duration("session_timeout"),
		RefreshInterval: s.Duration("refresh_interval"),
	}
	if u.Scheme == httpScheme {
		cfg.Transport = HTTP
	}
	cfg.TLS, cfg.AllowCleartext = s.TLS()

	// A token in the URL wins over a user in the environment, and a user in the URL wins over a token
	// there.
	user, password, token := s.User(), s.Password(), s.Token()
	namesUser, namesToken := u.User != nil || s.String("password_env") != "", s.String("token")+s.String("token_env") != ""
	if namesToken || !namesUser {
		cfg.Token = token
	}
	if namesUser || cfg.Token == "" {
		cfg.User, cfg.Password = user, password
	}

	if cfg.Stream == "" {
		s.Fail("name the stream in the path, as in %s://host/orders", u.Scheme)
	}
	if strings.Contains(u.Host, ",") {
		s.Fail("several hosts: %w", errors.ErrUnsupported)
	}
	return cfg, s.Err()
}
