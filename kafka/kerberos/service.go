package kerberos

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/waybill-go/waybill/kafka/internal/renew"
)

// brokerTicket asks for service/host. If no KDC knows that name, it tries the host's canonical one, which finds
// a broker behind an alias or an IP address.
func (k *kdcClient) brokerTicket(ctx context.Context, granting ticket, service, host string) (ticket, error) {
	host = normalHost(host)
	t, err := k.hostTicket(ctx, granting, service, host)
	if errors.Is(err, errUnknownService) && !k.conf.Off("dns_canonicalize_hostname") {
		if canonical := k.canonicalHost(ctx, host); canonical != "" && canonical != host {
			t, err = k.hostTicket(ctx, granting, service, canonical)
		}
	}
	return t, err
}

func normalHost(host string) string { return strings.ToLower(strings.TrimSuffix(host, ".")) }

// canonicalHost returns "" if DNS has no answer.
func (k *kdcClient) canonicalHost(ctx context.Context, host string) string {
	if net.ParseIP(host) == nil {
		name, _ := net.DefaultResolver.LookupCNAME(ctx, host)
		return normalHost(name)
	}
	if !k.conf.Off("rdns") {
		if names, _ := net.DefaultResolver.LookupAddr(ctx, host); len(names) > 0 {
			return normalHost(names[0])
		}
	}
	return ""
}

// hostTicket asks the realm that krb5.conf has for the host, or else the client's and then the default one.
func (k *kdcClient) hostTicket(ctx context.Context, granting ticket, service, host string) (t ticket, err error) {
	realms := []string{k.conf.RealmOf(host)}
	if realms[0] == "" {
		realms = slices.Compact([]string{granting.client.realm, k.conf.Get("libdefaults", "default_realm")})
	}
	for _, realm := range slices.DeleteFunc(realms, func(realm string) bool { return realm == "" }) {
		server := principal{service + "/" + host, realm}
		t, err = k.followReferrals(ctx, granting, server)
		if err == nil {
			break
		}
		err = fmt.Errorf("get a ticket for %s: %w", server, err)
		if !errors.Is(err, errUnknownService) {
			break
		}
	}
	return t, err
}

const maxReferrals = 10

// followReferrals goes from realm to realm with ticket-granting tickets, until one gives the server's ticket.
func (k *kdcClient) followReferrals(ctx context.Context, t ticket, server principal) (_ ticket, err error) {
	arrived := false // in the server's realm, whose KDC may still refer to another
	for range maxReferrals {
		realm, granting := strings.CutPrefix(t.server.name, "krbtgt/")
		if !granting {
			return t, nil
		}
		arrived = arrived || realm == server.realm
		next := grantingService(server.realm, realm)
		if arrived {
			next = principal{server.name, realm}
		}
		t, err = k.trade(ctx, t, next)
		if err != nil {
			return t, err
		}
	}
	return t, renew.Refusal("the KDCs refer to each other more than %d times", maxReferrals)
}
