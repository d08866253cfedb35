// Package connect has the default port and the TLS handshake, which every backend needs to reach a server.
package connect

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"strings"
)

// WithPort adds the default port to an address that has none.
func WithPort(address, port string) string {
	if _, _, err := net.SplitHostPort(address); err == nil {
		return address
	}
	return net.JoinHostPort(strings.Trim(address, "[]"), port)
}

// Secure puts TLS on top of conn, unless config is nil. It closes conn if that fails.
func Secure(ctx context.Context, conn net.Conn, address string, config *tls.Config) (net.Conn, error) {
	if config == nil {
		return conn, nil
	}
	config = config.Clone()
	if config.ServerName == "" {
		config.ServerName, _, _ = net.SplitHostPort(address)
	}
	secure := tls.Client(conn, config)
	if err := secure.HandshakeContext(ctx); err != nil {
		conn.Close()
		return nil, fmt.Errorf("TLS handshake: %w", explainName(err))
	}
	return secure, nil
}

// explainName adds advice to the error for a certificate that has only a Common Name. Java and OpenSSL accept
// one, and Go doesn't.
func explainName(err error) error {
	wrong, ok := errors.AsType[x509.HostnameError](err)
	if !ok || wrong.Certificate.Subject.CommonName == "" || len(wrong.Certificate.DNSNames)+len(wrong.Certificate.IPAddresses) > 0 {
		return err
	}
	kind := "DNS"
	if net.ParseIP(wrong.Host) != nil {
		kind = "IP"
	}
	return fmt.Errorf("the server's certificate has only the Common Name %.100q, which Java accepts and Go doesn't: "+
		"have it issued again with subjectAltName=%s:%s. Until then, if your own authority signed it, "+
		"ssl.endpoint.identification.algorithm=none in a Kafka properties file checks the chain alone: %w",
		wrong.Certificate.Subject.CommonName, kind, wrong.Host, err)
}

// OnlyAddress returns the address if there is just one, and otherwise "".
func OnlyAddress(addresses []string) string {
	if len(addresses) != 1 {
		return ""
	}
	return addresses[0]
}
