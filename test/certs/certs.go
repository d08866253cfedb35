// Package certs makes short-lived certificates for servers on loopback.
package certs

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// Files are the paths of an authority's certificate and of two that it has signed.
type Files struct {
	CA             string
	Server, Client Pair
}

// A Pair is PEM files with a certificate, its key, and the two together.
type Pair struct{ Cert, Key, Both string }

type identity struct {
	cert *x509.Certificate
	key  *ecdsa.PrivateKey
}

// Write makes the files in dir.
func Write(dir string) (Files, error) {
	ca, caFiles, err := issue(dir, "ca", nil)
	if err != nil {
		return Files{}, err
	}
	_, server, serverErr := issue(dir, "server", ca)
	_, client, clientErr := issue(dir, "client", ca)
	return Files{caFiles.Cert, server, client}, errors.Join(serverErr, clientErr)
}

func issue(dir, name string, signer *identity) (*identity, Pair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, Pair{}, err
	}
	id := &identity{key: key, cert: &x509.Certificate{
		Subject:               pkix.Name{CommonName: name},
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().Add(24 * time.Hour),
		KeyUsage:              x509.KeyUsageDigitalSignature,
		DNSNames:              []string{"localhost"},
		IPAddresses:           []net.IP{net.IPv4(127, 0, 0, 1)},
		BasicConstraintsValid: true,
	}}
	if signer == nil {
		signer, id.cert.IsCA, id.cert.KeyUsage = id, true, x509.KeyUsageCertSign
	}
	certDER, certErr := x509.CreateCertificate(rand.Reader, id.cert, signer.cert, key.Public(), signer.key)
	keyDER, keyErr := x509.MarshalPKCS8PrivateKey(key)
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})
	keyPEM := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})
	base := filepath.Join(dir, name)
	files := Pair{base + ".crt", base + ".key", base + ".pem"}
	return id, files, errors.Join(certErr, keyErr,
		os.WriteFile(files.Cert, certPEM, 0o600),
		os.WriteFile(files.Key, keyPEM, 0o600),
		os.WriteFile(files.Both, slices.Concat(keyPEM, certPEM), 0o600))
}
