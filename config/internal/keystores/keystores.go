// Package keystores reads certificates and keys from PEM, PKCS12 and JKS stores,
// which it tells apart by their content. Its errors quote nothing from a store.
package keystores

import (
	"bytes"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"slices"

	"software.sslmate.com/src/go-pkcs12"
)

// contents is what was read from a store.
type contents struct {
	keys  []crypto.PrivateKey
	certs []*x509.Certificate
}

// ErrNoKey is the error for a store that has only certificates.
var ErrNoKey = errors.New("there is no private key")

var errPassword = errors.New("the store's password is wrong or missing, or the store is damaged")

// Roots returns the certificates in a store.
func Roots(data []byte, password string) (*x509.CertPool, error) {
	c, err := read(data, password, nil)
	if err == nil && len(c.certs) == 0 {
		err = errors.New("the store holds no certificate")
	}
	pool := x509.NewCertPool()
	for _, cert := range c.certs {
		pool.AddCert(cert)
	}
	return pool, err
}

// Identities returns each key in a store with its chain of certificates.
func Identities(data []byte, password, keyPassword string) (identities []tls.Certificate, err error) {
	c, err := read(data, password, &keyPassword)
	if err != nil {
		return nil, err
	}
	for _, key := range c.keys {
		leaf := slices.IndexFunc(c.certs, func(cert *x509.Certificate) bool { return certifies(key, cert) })
		if leaf < 0 {
			return nil, errors.New("there is no certificate for the private key")
		}
		identities = append(identities, tls.Certificate{PrivateKey: key, Leaf: c.certs[leaf], Certificate: chain(leaf, slices.Clone(c.certs))})
	}
	if identities == nil {
		return nil, ErrNoKey
	}
	return identities, nil
}

// certifies reports whether cert is the certificate of key.
func certifies(key crypto.PrivateKey, cert *x509.Certificate) bool {
	signer, signs := key.(crypto.Signer)
	public, compares := cert.PublicKey.(interface{ Equal(crypto.PublicKey) bool })
	return signs && compares && public.Equal(signer.Public())
}

// chain follows the issuers from certs[i], since a store may hold other certificates too.
func chain(i int, certs []*x509.Certificate) (ders [][]byte) {
	for i >= 0 {
		cert := certs[i]
		ders, certs = append(ders, cert.Raw), slices.DeleteFunc(certs, cert.Equal)
		i = slices.IndexFunc(certs, func(issuer *x509.Certificate) bool { return cert.CheckSignatureFrom(issuer) == nil })
	}
	return ders
}

// read detects the store's format and reads it. If keyPassword is nil, private keys aren't decrypted.
func read(data []byte, password string, keyPassword *string) (contents, error) {
	switch {
	case bytes.HasPrefix(data, []byte("\xFE\xED\xFE\xED")):
		return readJKS(data, password, keyPassword)
	case bytes.HasPrefix(data, []byte("\xCE\xCE\xCE\xCE")):
		return contents{}, errors.New("JCEKS is not supported: convert the store with keytool -importkeystore -deststoretype PKCS12")
	case len(data) > 1 && data[0] == 0x30 && data[1] >= 0x80: // a long ASN.1 sequence
		return readDER(data, password)
	}
	return readPEM(data, keyPassword)
}

func readDER(data []byte, password string) (contents, error) {
	if certs, err := x509.ParseCertificates(data); err == nil { // as Windows exports a .cer
		return contents{certs: certs}, nil
	}
	if tooCostly(data, 0) {
		return contents{}, errCost
	}
	if certs, err := pkcs12.DecodeTrustStore(data, password); err == nil {
		return contents{certs: certs}, nil
	}
	key, first, rest, err := pkcs12.DecodeChain(data, password)
	if errors.Is(err, pkcs12.ErrIncorrectPassword) {
		err = errPassword
	}
	if err != nil {
		return contents{}, err
	}
	return contents{[]crypto.PrivateKey{key}, append([]*x509.Certificate{first}, rest...)}, nil
}
