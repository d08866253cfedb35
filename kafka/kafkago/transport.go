package kafkago

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"

	segmentio "github.com/segmentio/kafka-go"

	"github.com/waybill-go/waybill/kafka"
)

type dialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

// transport returns the application's Transport, or its Dialer converted to one, or an empty one.
func (c Config) transport() (*segmentio.Transport, error) {
	d := c.Dialer
	switch {
	case d == nil:
		return cmp.Or(c.Transport, new(segmentio.Transport)), nil
	case c.Transport != nil:
		return nil, errors.New("set Dialer or Transport, not both")
	case d.TransactionalID != "":
		return nil, fmt.Errorf("a Dialer with a TransactionalID: %w", errors.ErrUnsupported)
	}
	dial := d.DialFunc
	if dial == nil && c.Dial == nil {
		dial = (&net.Dialer{Deadline: d.Deadline, LocalAddr: d.LocalAddr, FallbackDelay: d.FallbackDelay, KeepAlive: d.KeepAlive}).DialContext
	}
	if d.Resolver != nil {
		dial = withResolver(dial, func(ctx context.Context, host string, _ int) ([]string, error) {
			return d.Resolver.LookupHost(ctx, host)
		})
	}
	return &segmentio.Transport{Dial: dial, DialTimeout: d.Timeout, ClientID: d.ClientID, TLS: d.TLS, SASL: d.SASLMechanism}, nil
}

// mergeTransport copies the settings of the application's Transport into cfg.
func mergeTransport(cfg kafka.Config, own *segmentio.Transport) (kafka.Config, error) {
	dial := own.Dial
	if own.Resolver != nil {
		dial = withResolver(dial, func(ctx context.Context, host string, port int) (hosts []string, err error) {
			ips, err := own.Resolver.LookupBrokerIPAddr(ctx, segmentio.Broker{ID: -1, Host: host, Port: port})
			for _, ip := range ips {
				hosts = append(hosts, ip.String())
			}
			return hosts, err
		})
	}
	for setting, twice := range map[string]bool{
		"the way to dial": dial != nil && cfg.Dial != nil,
		"TLS":             own.TLS != nil && cfg.TLS != nil,
		"SASL":            own.SASL != nil && (cfg.SASL.Mechanism != "" || cfg.SASL.Custom != nil),
	} {
		if twice {
			return cfg, fmt.Errorf("%s is set both in Config and in its Dialer or Transport", setting)
		}
	}
	if dial != nil {
		cfg.Dial = dial
	}
	cfg.TLS, cfg.ClientID = cmp.Or(cfg.TLS, own.TLS), cmp.Or(cfg.ClientID, own.ClientID)
	cfg.DialTimeout, cfg.RefreshInterval = cmp.Or(cfg.DialTimeout, own.DialTimeout), cmp.Or(cfg.RefreshInterval, own.MetadataTTL)
	if own.SASL != nil {
		// These placeholders are never sent. They make Config.WithDefaults refuse the mechanism if it would
		// send its secret unencrypted.
		switch name := kafka.Mechanism(strings.ToLower(own.SASL.Name())); name {
		case kafka.Plain, kafka.OAuthBearer:
			cfg.SASL = kafka.SASL{
				Mechanism: name, User: "-", Password: "-", AllowCleartext: cfg.SASL.AllowCleartext,
				Token: func(context.Context) (string, error) { return "", nil },
			}
		}
	}
	return cfg, nil
}

// withResolver returns a dial function that tries each host that lookup finds, or the address itself if it
// finds none.
func withResolver(dial dialFunc, lookup func(ctx context.Context, host string, port int) ([]string, error)) dialFunc {
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	return func(ctx context.Context, network, address string) (conn net.Conn, err error) {
		host, port, _ := net.SplitHostPort(address)
		number, _ := strconv.Atoi(port)
		hosts, err := lookup(ctx, host, number)
		if err != nil {
			return nil, fmt.Errorf("resolve %s: %w", host, err)
		}
		if len(hosts) == 0 {
			hosts = []string{host}
		}
		for _, found := range hosts {
			found, _, _ = net.SplitHostPort(withPort(found))
			conn, err = dial(ctx, network, net.JoinHostPort(found, port))
			if err == nil {
				break
			}
		}
		return conn, err
	}
}
