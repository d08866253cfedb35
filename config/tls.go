package config

import (
	"crypto/tls"
	"crypto/x509"
	"slices"
	"strings"
)

const hostCheckKey = "ssl.endpoint.identification.algorithm"

var tlsKeys = []string{
	"ssl.truststore.location", "ssl.truststore.password", "ssl.truststore.type", "ssl.truststore.certificates",
	"ssl.keystore.location", "ssl.keystore.password", "ssl.keystore.type", "ssl.keystore.key", "ssl.keystore.certificate.chain",
	"ssl.key.location", "ssl.key.password", "ssl.certificate.location",
	"ssl.protocol", "ssl.enabled.protocols", "ssl.cipher.suites", hostCheckKey, "enable.ssl.certificate.verification",
}

// tls reads the ssl.* keys.
func (r *keyReader) tls() *tls.Config {
	// The type is only checked. As in Java, a store's content decides how it is read.
	for _, key := range []string{"ssl.truststore.type", "ssl.keystore.type"} {
		if r.has(key) {
			choice(r, key, "", map[string]bool{"JKS": true, "PKCS12": true, "PEM": true})
		}
	}
	cfg := &tls.Config{RootCAs: r.rootCAs("ssl.truststore.location", "ssl.truststore.certificates"), Certificates: r.clientCertificates()}
	r.tlsVersions(cfg)
	r.cipherSuites(cfg)

	// In Java, an empty value turns off the check of the host name. An empty override
	// doesn't: it only removes the group's value, as for any key.
	check := r.entries[hostCheckKey]
	emptied := check != nil && !check.source.Override && r.text(hostCheckKey, nil) == ""
	checksHost := !emptied && choice(r, hostCheckKey, "https", map[string]bool{"https": true, "none": false})
	switch {
	case !r.flag("enable.ssl.certificate.verification", true):
		cfg.InsecureSkipVerify = true
		r.note("enable.ssl.certificate.verification", "anyone can pose as the broker")
	case !checksHost:
		cfg.InsecureSkipVerify, cfg.VerifyConnection = true, verifyChain(cfg.RootCAs)
		r.note(hostCheckKey, "any certificate from a trusted authority passes, whatever its name")
	}
	return cfg
}

// verifyChain returns a check of the server's certificate chain that ignores the host name.
func verifyChain(roots *x509.CertPool) func(tls.ConnectionState) error {
	return func(state tls.ConnectionState) error {
		options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
		for _, cert := range state.PeerCertificates[1:] {
			options.Intermediates.AddCert(cert)
		}
		if _, err := state.PeerCertificates[0].Verify(options); err != nil {
			return &tls.CertificateVerificationError{UnverifiedCertificates: state.PeerCertificates, Err: err}
		}
		return nil
	}
}

// securityValues returns the values that tls and sasl have read, for SameConnection to compare.
func (r *keyReader) securityValues() map[string]string {
	values := map[string]string{}
	for _, key := range slices.Concat(tlsKeys, saslKeys) {
		if e := r.entries[key]; e != nil && e.used {
			values[key] = e.text
			if strings.HasSuffix(key, ".location") {
				values[key] = r.path(key)
			}
		}
	}
	return values
}

func (r *keyReader) tlsVersions(cfg *tls.Config) {
	// For Java, ssl.protocol is the newest version to offer.
	cfg.MaxVersion = choice(r, "ssl.protocol", "TLSv1.3", map[string]uint16{"TLS": 0, "SSL": 0, "TLSv1.3": 0, "TLSv1.2": tls.VersionTLS12})
	if enabled := splitList(r.text("ssl.enabled.protocols", "TLSv1.2,TLSv1.3")); len(enabled) > 0 {
		r.restrictVersions(cfg, "ssl.enabled.protocols", slices.Contains(enabled, "TLSv1.2"), slices.Contains(enabled, "TLSv1.3"))
	}
}

// opensslName turns a suite's IANA name into the one that librdkafka takes.
var opensslName = strings.NewReplacer("TLS_", "", "WITH_", "", "AES_", "AES", "CBC_", "", "POLY1305_SHA256", "POLY1305", "_", "-")

func (r *keyReader) cipherSuites(cfg *tls.Config) {
	const key = "ssl.cipher.suites"
	names := splitList(strings.ReplaceAll(r.text(key, nil), ":", ","))
	if len(names) == 0 {
		return
	}
	allows13 := false
	for _, suite := range tls.CipherSuites() {
		if listed := slices.Contains(names, suite.Name); listed && slices.Contains(suite.SupportedVersions, tls.VersionTLS13) {
			allows13 = true
			r.note(key, "under TLS 1.3, Go offers all of its suites")
		} else if listed {
			cfg.CipherSuites = append(cfg.CipherSuites, suite.ID)
		} else if slices.Contains(names, opensslName.Replace(suite.Name)) {
			// OpenSSL's list concerns only TLS 1.2.
			cfg.CipherSuites, allows13 = append(cfg.CipherSuites, suite.ID), true
		}
	}
	r.restrictVersions(cfg, key, cfg.CipherSuites != nil, allows13)
}

// restrictVersions rules out the versions of TLS that the key doesn't allow.
func (r *keyReader) restrictVersions(cfg *tls.Config, key string, allows12, allows13 bool) {
	if !allows12 {
		cfg.MinVersion = tls.VersionTLS13
	}
	if !allows13 {
		cfg.MaxVersion = tls.VersionTLS12
	}
	if cfg.MinVersion == tls.VersionTLS13 && cfg.MaxVersion == tls.VersionTLS12 {
		r.fail(key, "it leaves neither TLSv1.2 nor TLSv1.3 with a secure suite (list suites by their IANA or OpenSSL names)")
	}
}
