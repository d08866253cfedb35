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

func (r *reader) tls() *tls.Config {
	// A store's content tells its format, as it does for Java.
	for _, key := range []string{"ssl.truststore.type", "ssl.keystore.type"} {
		if r.has(key) {
			choice(r, key, "", map[string]bool{"JKS": true, "PKCS12": true, "PEM": true})
		}
	}
	cfg := &tls.Config{RootCAs: r.roots("ssl.truststore.location", "ssl.truststore.certificates"), Certificates: r.identities()}
	r.versions(cfg)
	r.ciphers(cfg)

	// In Java it is the empty value that turns the check of the host's name off. An
	// empty override only takes the group's value away, as for any key.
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

// security returns the values that tls and sasl have read.
func (r *reader) security() map[string]string {
	values := map[string]string{}
	for _, key := range slices.Concat(tlsKeys, saslKeys) {
		if e := r.entries[key]; e != nil && e.taken {
			if values[key] = e.text; strings.HasSuffix(key, ".location") {
				values[key] = r.path(key)
			}
		}
	}
	return values
}

func (r *reader) versions(cfg *tls.Config) {
	// For Java, ssl.protocol is the newest version to offer.
	cfg.MaxVersion = choice(r, "ssl.protocol", "TLSv1.3", map[string]uint16{"TLS": 0, "SSL": 0, "TLSv1.3": 0, "TLSv1.2": tls.VersionTLS12})
	if enabled := list(r.text("ssl.enabled.protocols", "TLSv1.2,TLSv1.3")); len(enabled) > 0 {
		r.restrict(cfg, "ssl.enabled.protocols", slices.Contains(enabled, "TLSv1.2"), slices.Contains(enabled, "TLSv1.3"))
	}
}

// opensslName turns a suite's IANA name into the one that librdkafka takes.
var opensslName = strings.NewReplacer("TLS_", "", "WITH_", "", "AES_", "AES", "CBC_", "", "POLY1305_SHA256", "POLY1305", "_", "-")

func (r *reader) ciphers(cfg *tls.Config) {
	const key = "ssl.cipher.suites"
	names := list(strings.ReplaceAll(r.text(key, nil), ":", ","))
	if len(names) == 0 {
		return
	}
	modern := false
	for _, suite := range tls.CipherSuites() {
		if listed := slices.Contains(names, suite.Name); listed && slices.Contains(suite.SupportedVersions, tls.VersionTLS13) {
			modern = true
			r.note(key, "under TLS 1.3, Go offers all of its suites")
		} else if listed {
			cfg.CipherSuites = append(cfg.CipherSuites, suite.ID)
		} else if slices.Contains(names, opensslName.Replace(suite.Name)) {
			// OpenSSL's list concerns only TLS 1.2.
			cfg.CipherSuites, modern = append(cfg.CipherSuites, suite.ID), true
		}
	}
	r.restrict(cfg, key, cfg.CipherSuites != nil, modern)
}

// restrict rules out the versions of TLS that the key doesn't allow.
func (r *reader) restrict(cfg *tls.Config, key string, allows12, allows13 bool) {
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
