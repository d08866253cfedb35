// Package kerberos logs in to Kafka with Kerberos, which is the SASL mechanism GSSAPI. It needs no C library
// and runs no program.
//
// Importing it enables sasl=gssapi in broker URLs and sasl.mechanism=GSSAPI in properties files, on both Kafka
// backends:
//
//	import _ "github.com/waybill-go/waybill/kafka/kerberos"
//
// In Go, put the result of [New] in kafka.SASL.Custom.
//
// # The files
//
// A login (kerberos.go) gets a ticket-granting ticket from a keytab (keytab.go) or a ticket cache
// (ticketcache.go, cachefile.go), and trades it for a broker's ticket (service.go). exchange.go has the requests
// for both, and kdc.go sends them. session.go shows the ticket to the broker.
package kerberos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/waybill-go/waybill/internal/logins"
	"github.com/waybill-go/waybill/kafka/internal/renew"
	"github.com/waybill-go/waybill/kafka/kerberos/internal/krb5conf"
)

func init() {
	logins.Kerberos.Register(func(s logins.KerberosSettings) (sasl.Mechanism, error) { return New(Config(s)) })
}

// Config says who logs in. The zero Config uses the tickets that kinit has stored.
//
// Its files are read again whenever a ticket is needed, so they can be replaced while the program runs.
type Config struct {
	// Principal is name or name@REALM. Default: the only one in the keytab, or the ticket cache's.
	Principal string
	// Keytab is a file with the principal's keys. With it, logins go on for as long as the program runs.
	Keytab string
	// TicketCache is a file that kinit writes, in place of Keytab. Default: $KRB5CCNAME, krb5.conf's
	// default_ccache_name, or /tmp/krb5cc_UID. A renewable ticket is renewed in memory, up to its limit.
	TicketCache string
	// ServiceName is the first part of the brokers' principals, as in kafka/host. Default "kafka".
	ServiceName string
	// Krb5Conf is the file that says where the KDCs are. Default: $KRB5_CONFIG, or /etc/krb5.conf.
	Krb5Conf string
}

// New checks the settings and the keytab, and contacts no server. The mechanism can be shared among brokers,
// and needs no closing.
//
// A login fails with broker.ErrUnavailable if no KDC answers, and with broker.ErrAuth if a key or a ticket is
// missing, wrong or expired.
func New(cfg Config) (sasl.Mechanism, error) {
	m := &mechanism{
		service:  cmp.Or(cfg.ServiceName, "kafka"),
		krb5Conf: cmp.Or(cfg.Krb5Conf, os.Getenv("KRB5_CONFIG")),
	}
	switch {
	case cfg.Keytab != "" && cfg.TicketCache != "":
		return nil, errors.New("kerberos: give a keytab or a ticket cache, not both")
	case strings.ContainsAny(m.service, "/@"):
		return nil, fmt.Errorf("kerberos: the service name %q must be only the first part of the brokers' principals, such as kafka", m.service)
	case cfg.Keytab == "":
		m.source = &ticketCache{name: cmp.Or(cfg.TicketCache, os.Getenv("KRB5CCNAME")), principal: cfg.Principal}
		return m, nil
	}
	keytab := keytabFile{name: cfg.Keytab, principal: cfg.Principal}
	if _, _, err := keytab.read(); err != nil {
		return nil, fmt.Errorf("kerberos: %w", err)
	}
	m.source = keytab
	return m, nil
}

// A source gives ticket-granting tickets.
type source interface {
	grantingTicket(context.Context, *kdcClient) (ticket, error)
}

type mechanism struct {
	service, krb5Conf string
	source            source
	tickets           sync.Map // a *renew.Cache[ticket] for each broker's host
	deadKDCs          sync.Map // see kdcClient
}

// maxTicketAge is how soon a new key of the broker's, or a new keytab or ticket cache, takes effect. The
// clients don't tell a mechanism that the broker refused its ticket.
const maxTicketAge = time.Minute

func (*mechanism) Name() string { return "GSSAPI" }

func (m *mechanism) Authenticate(ctx context.Context, address string) (sasl.Session, []byte, error) {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return nil, nil, err
	}
	cache, _ := m.tickets.LoadOrStore(host, renew.New[ticket](maxTicketAge))
	t, err := cache.(*renew.Cache[ticket]).Get(ctx, func(ctx context.Context) (ticket, time.Time, error) {
		t, err := m.fetchTicket(ctx, host)
		return t, t.expires, err
	})
	if err != nil {
		return nil, nil, fmt.Errorf("kerberos: %w", err)
	}
	return startSession(t)
}

func (m *mechanism) fetchTicket(ctx context.Context, host string) (ticket, error) {
	conf, err := krb5conf.Load(cmp.Or(m.krb5Conf, "/etc/krb5.conf"))
	if m.krb5Conf == "" && errors.Is(err, fs.ErrNotExist) {
		conf, err = krb5conf.Empty(), nil // DNS may name the KDCs
	}
	if err != nil {
		return ticket{}, renew.Refusal("read krb5.conf: %v", err)
	}
	kdc := &kdcClient{conf: conf, dead: &m.deadKDCs}
	granting, err := m.source.grantingTicket(ctx, kdc)
	if err != nil {
		return ticket{}, err
	}
	return kdc.brokerTicket(ctx, granting, m.service, host)
}

// Format keeps fmt away from the tickets' keys.
func (m *mechanism) Format(w fmt.State, _ rune) { fmt.Fprint(w, m.Name()) }
