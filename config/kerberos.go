package config

import (
	"cmp"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/waybill-go/waybill/config/internal/configfile"
	"github.com/waybill-go/waybill/internal/logins"
	"github.com/waybill-go/waybill/kafka"
)

const (
	serviceNameKey = "sasl.kerberos.service.name"
	principalKey   = "sasl.kerberos.principal"
	keytabKey      = "sasl.kerberos.keytab"
	krb5ConfKey    = "java.security.krb5.conf"

	// kinitKeys say how the other clients run kinit.
	kinitKeys keySet = "sasl.kerberos.kinit.cmd sasl.kerberos.min.time.before.relogin sasl.kerberos.ticket.renew.jitter " +
		"sasl.kerberos.ticket.renew.window.factor"
)

var kerberosKeys = []string{serviceNameKey, principalKey, keytabKey, krb5ConfKey}

// kerberos reads Java's login module, or librdkafka's keys. With neither, it uses the default ticket cache.
func (r *keyReader) kerberos(options map[string]string) kafka.SASL {
	r.refuseMisspelled(options, "principal", "keyTab", "useKeyTab", "useKeytab", "ticketCache", "useTicketCache", "serviceName")
	s := logins.KerberosSettings{
		Principal:   r.credential(principalKey, options, "principal"),
		ServiceName: r.credential(serviceNameKey, options, "serviceName"),
	}
	if options != nil {
		s.Keytab, s.TicketCache = r.moduleStores(options)
	}
	if r.has(keytabKey) {
		own := r.storePath(keytabKey, r.text(keytabKey, nil))
		if options != nil && own != s.Keytab {
			r.fail(keytabKey, "%s gives another keytab, or none: keep one of them", jaasKey)
		}
		s.Keytab = own
	}
	if r.text(krb5ConfKey, nil) != "" {
		s.Krb5Conf = r.path(krb5ConfKey)
	}
	for _, key := range slices.Sorted(maps.Keys(r.entries)) {
		// A misspelled keytab must not leave the login to whatever ticket cache is there.
		if strings.HasPrefix(key, "sasl.kerberos.") && !r.entries[key].used && !kinitKeys.has(key) && key != keytabKey &&
			key != "sasl.kerberos.principal.to.local.rules" {
			r.fail(key, "%s", configfile.Unknown("key", key, kerberosKeys))
		}
	}
	store := "the ticket cache " + cmp.Or(s.TicketCache, "that kinit writes")
	if s.Keytab != "" {
		store = "the keytab " + s.Keytab
	}
	if s.Principal != "" {
		store += ", as " + s.Principal
	}
	return customLogin(r, &logins.Kerberos, s, "with "+store)
}

// moduleStores returns the keytab or else the ticket cache that Krb5LoginModule would use, Oracle's or IBM's.
func (r *keyReader) moduleStores(options map[string]string) (keytab, cache string) {
	on := func(option string) bool { return strings.EqualFold(options[option], "true") }
	keytab = options["useKeytab"] // IBM's has the path here
	if on("useKeyTab") {
		keytab = options["keyTab"]
	} else if on("useKeytab") {
		r.fail(jaasKey, "write useKeyTab=true, with a capital T")
	}
	keytab, cache = r.storePath(jaasKey, keytab), r.storePath(jaasKey, cmp.Or(options["ticketCache"], options["useCcache"]))
	usesCache := on("useTicketCache") || on("useDefaultCcache") || options["useCcache"] != ""
	// Java tries the cache first. The keytab is for the same principal and never expires, so it wins if it is there.
	_, err := os.Stat(keytab)
	switch {
	case keytab != "" && (err == nil || !usesCache):
		return keytab, ""
	case !usesCache:
		r.fail(jaasKey, `Krb5LoginModule needs useKeyTab=true with keyTab="path", or useTicketCache=true`)
	}
	return "", cache
}

var (
	fileType  = regexp.MustCompile(`(?i)^file:(//)?`)
	otherType = regexp.MustCompile(`^[A-Za-z]{2,}:`) // such as KEYRING:, and not a drive letter
)

// storePath resolves the name of a keytab or a ticket cache that is written at key.
func (r *keyReader) storePath(key, name string) string {
	name = fileType.ReplaceAllString(name, "")
	if name == "" || otherType.MatchString(name) {
		return name
	}
	return configfile.ResolvePath(r.entries[key].source.File, name)
}
