package config

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/waybill-go/waybill/config/internal/configfile"
	"github.com/waybill-go/waybill/config/internal/keystores"
)

// rootCAs reads the trust store from the file in the key location, or from the PEM in the key inline.
// It returns nil for the system's roots.
func (r *keyReader) rootCAs(location, inline string) *x509.CertPool {
	if r.text(location, nil) == "probe" { // librdkafka's word for the system's
		return nil
	}
	key, data := r.readKeyOrFile(location, inline)
	if key == "" {
		return nil
	}
	pool, err := keystores.Roots(data, r.text("ssl.truststore.password", nil))
	if err != nil && r.allValid("ssl.truststore.password") {
		r.fail(key, "%v", err)
	}
	return pool
}

// clientCertificates reads the key store, or the separate private key and certificate chain.
func (r *keyReader) clientCertificates() []tls.Certificate {
	key, store := r.readKeyOrFile("ssl.keystore.location", "ssl.key.location", "ssl.keystore.key")
	chainKey, chain := r.readKeyOrFile("ssl.certificate.location", "ssl.keystore.certificate.chain")
	if key == "" && chainKey == "" {
		return nil
	}
	if chainKey != "" {
		r.exclusive("ssl.keystore.location", chainKey)
		store = slices.Concat(store, []byte("\n"), chain)
	}
	password := r.text("ssl.keystore.password", nil)
	certificates, err := keystores.Identities(store, password, cmp.Or(r.text("ssl.key.password", nil), password))
	if errors.Is(err, keystores.ErrNoKey) && key == "ssl.keystore.location" && chainKey == "" {
		r.note(key, "it has no private key, so no client certificate is sent") // many files name their trust store twice
	} else if err != nil && r.allValid("ssl.keystore.password", "ssl.key.password", cmp.Or(chainKey, key)) {
		r.fail(cmp.Or(key, chainKey), "%v", err)
	}
	return certificates
}

// readKeyOrFile finds which of the alternative keys is set. It returns that key with its value, or for
// a *.location key with the content of the file.
func (r *keyReader) readKeyOrFile(keys ...string) (key string, data []byte) {
	r.exclusive(keys...)
	i := slices.IndexFunc(keys, r.has)
	if i < 0 {
		return "", nil
	}
	key = keys[i]
	text := r.text(key, nil)
	switch {
	case !strings.HasSuffix(key, ".location") || text == "":
		return key, []byte(text)
	case strings.Contains(text, "-----BEGIN"):
		r.fail(key, "want the path of a file, not its content")
		return key, nil
	}
	data, err := readStore(r.path(key))
	if errors.Is(err, fs.ErrNotExist) {
		r.fail(key, `there is no file %q (in Java's properties, write a backslash as \\ or /)`, r.path(key))
	} else if err != nil {
		r.fail(key, "%v", err)
	}
	return key, data
}

// path returns the key's value as a path. A relative one is relative to the file that the key is in.
func (r *keyReader) path(key string) string {
	return configfile.ResolvePath(r.entries[key].source.File, r.text(key, nil))
}

// readStore reads a file, or for librdkafka a folder of PEM files.
func readStore(path string) ([]byte, error) {
	files, err := os.ReadDir(path)
	if err != nil {
		return configfile.ReadFile(path)
	}
	var all []byte
	for _, file := range files {
		name := filepath.Join(path, file.Name())
		if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() {
			continue // a pipe or a terminal would never end
		}
		if data, err := configfile.ReadFile(name); err == nil && bytes.Contains(data, []byte("-----BEGIN")) {
			all = append(append(all, data...), '\n')
		}
		if len(all) > configfile.MaxSize {
			return nil, fmt.Errorf("the PEM files in %s are larger than %d MiB", path, configfile.MaxSize>>20)
		}
	}
	return all, nil
}
