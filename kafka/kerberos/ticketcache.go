package kerberos

import (
	"cmp"
	"context"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"
	"weak"

	"github.com/waybill-go/waybill/kafka/internal/renew"
)

// A ticketCache is a source that reads kinit's file, and never writes it.
type ticketCache struct {
	name, principal string

	mu      sync.Mutex
	current ticket // the file's, or a renewal of it
	timer   *time.Timer
}

func (c *ticketCache) grantingTicket(_ context.Context, kdc *kdcClient) (ticket, error) {
	name := c.name
	if name == "" {
		uid := strconv.Itoa(os.Getuid())
		name = strings.NewReplacer("%{uid}", uid, "%{euid}", strconv.Itoa(os.Geteuid()), "%{USERID}", uid, "%{TEMP}", os.TempDir()).
			Replace(cmp.Or(kdc.conf.Get("libdefaults", "default_ccache_name"), "/tmp/krb5cc_%{uid}"))
	}
	data, err := readStore(name)
	var stored ticket
	if err == nil {
		stored, err = parseCache(data)
	}
	switch {
	case err != nil:
		return ticket{}, renew.Refusal("read the ticket cache %s: %v; run kinit with KRB5CCNAME=FILE:path, or use a keytab", name, err)
	case !stored.client.matches(c.principal):
		return ticket{}, renew.Refusal("the ticket cache %s is for %s, and not for %s", name, stored.client, c.principal)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if stored.client != c.current.client || stored.expires.After(c.current.expires) {
		c.current = stored
	}
	if !time.Now().Before(c.current.expires) {
		return ticket{}, renew.Refusal("the ticket of %s from the cache %s expired at %s: run kinit, or use a keytab",
			stored.client, name, c.current.expires.UTC().Format(time.RFC3339))
	}
	if c.timer == nil {
		c.scheduleRenewal(kdc)
	}
	return c.current, nil
}

// scheduleRenewal sets a timer, because only a ticket that is still valid can be renewed, and no connection may
// log in before it expires. The timer doesn't keep c alive, so the renewals end once the mechanism is garbage.
// The caller holds c.mu.
func (c *ticketCache) scheduleRenewal(kdc *kdcClient) {
	c.timer = nil
	left := time.Until(c.current.expires)
	if left <= 0 || !c.current.renewUntil.After(c.current.expires) {
		return
	}
	owner, own := weak.Make(c), &kdcClient{conf: kdc.conf, dead: new(sync.Map)} // kdc.dead points into the mechanism
	c.timer = time.AfterFunc(max(left/2, time.Second), func() {
		if c := owner.Value(); c != nil {
			c.renew(own)
		}
	})
}

// renew reports no error. It tries again after half of the time that is left, and a login reports an expiry.
func (c *ticketCache) renew(kdc *kdcClient) {
	c.mu.Lock()
	old := c.current
	c.mu.Unlock()

	renewed, err := kdc.renew(context.Background(), old) // each KDC has a time limit

	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil && renewed.client == c.current.client && renewed.expires.After(c.current.expires) {
		c.current = renewed
	}
	c.scheduleRenewal(kdc)
}
