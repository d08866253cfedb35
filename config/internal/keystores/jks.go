package keystores

import (
	"bytes"
	"crypto/sha1"
	"crypto/x509"
	"errors"
	"slices"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"golang.org/x/text/encoding/charmap"
)

var errKeyPassword = errors.New("the private key's password is wrong or missing, or the key is damaged")

func readJKS(data []byte, password string, keyPassword *string) (c contents, err error) {
	store := keystore.New(keystore.WithOrderedAliases(), keystore.WithCaseExactAliases())
	if password == "" {
		data = withDigestForNoPassword(data)
	}
	if err := store.Load(bytes.NewReader(data), latin1(password)); err != nil {
		return c, errPassword
	}
	for _, alias := range store.Aliases() {
		certs, _ := store.GetPrivateKeyEntryCertificateChain(alias) // none for a trusted certificate
		if trusted, err := store.GetTrustedCertificateEntry(alias); err == nil {
			certs = append(certs, trusted.Certificate)
		} else if keyPassword == nil {
			certs = certs[:min(1, len(certs))] // Java trusts a key's certificate, and not its issuers
		} else {
			entry, err := store.GetPrivateKeyEntry(alias, latin1(*keyPassword))
			if err != nil {
				return c, errKeyPassword
			}
			key, err := x509.ParsePKCS8PrivateKey(entry.PrivateKey)
			if err != nil {
				return c, err
			}
			c.keys = append(c.keys, key)
		}
		for _, cert := range certs {
			c.addCertificate(cert.Content)
		}
	}
	return c, nil
}

// withDigestForNoPassword returns the store with the digest that an empty password gives. Java
// reads a store without checking its digest if no password is set, and the library always checks.
func withDigestForNoPassword(data []byte) []byte {
	unread := bytes.NewReader(data)
	_ = keystore.New().Load(unread, nil) // only to find the store's end; the caller's Load reports any damage
	entries := data[:max(0, len(data)-unread.Len()-sha1.Size)]
	digest := sha1.Sum(slices.Concat([]byte("Mighty Aphrodite"), entries)) // the format hashes these words after the password
	return slices.Concat(entries, digest[:])
}

// addCertificate passes over what Go can't parse, as x509.CertPool does: one odd
// authority in a large store must not spoil the rest.
func (c *contents) addCertificate(der []byte) {
	if cert, err := x509.ParseCertificate(der); err == nil {
		c.certs = append(c.certs, cert)
	}
}

// latin1 encodes a password with one byte for each character, since that is how the library reads it.
func latin1(password string) []byte {
	encoded, err := charmap.ISO8859_1.NewEncoder().Bytes([]byte(password))
	if err != nil {
		return []byte(password) // wrong, and reported as that
	}
	return encoded
}
