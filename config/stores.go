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

	"github.com/waybill-go/waybill/config/internal/conftext"
	"github.com/waybill-go/waybill/config/internal/keystores"
)

// roots returns nil for the system's.
func (r *reader) roots(location, inline string) *x509.CertPool {
	if r.text(location, nil) == "probe" { // librdkafka's word for the system's
		return nil
	}
	key, data := r.material(location, inline)
	if key == "" {
		return nil
	}
	pool, err := keystores.Roots(data, r.text("ssl.truststore.password", nil))
	if err != nil && r.sound("ssl.truststore.password") {
		r.fail(key, "%v", err)
	}
	return pool
}

func (r *reader) identities() []tls.Certificate {
	key, private := r.material("ssl.keystore.location", "ssl.key.location", "ssl.keystore.key")
	chainKey, chain := r.material("ssl.certificate.location", "ssl.keystore.certificate.chain")
	if key == "" && chainKey == "" {
		return nil
	}
	if chainKey != "" {
		r.exclusive("ssl.keystore.location", chainKey)
		private = slices.Concat(private, []byte("\n"), chain)
	}
	password := r.text("ssl.keystore.password", nil)
	identities, err := keystores.Identities(private, password, cmp.Or(r.text("ssl.key.password", nil), password))
	if errors.Is(err, keystores.ErrNoKey) && key == "ssl.keystore.location" && chainKey == "" {
		r.note(key, "it has no private key, so no client certificate is sent") // many files name their trust store twice
	} else if err != nil && r.sound("ssl.keystore.password", "ssl.key.password", cmp.Or(chainKey, key)) {
		r.fail(cmp.Or(key, chainKey), "%v", err)
	}
	return identities
}

// material returns the one of the keys that has a value, and the bytes that it holds or names.
func (r *reader) material(keys ...string) (key string, data []byte) {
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

func (r *reader) path(key string) string {
	return conftext.Beside(r.entries[key].source.File, r.text(key, nil))
}

// readStore reads a file, or for librdkafka a folder of PEM files.
func readStore(path string) ([]byte, error) {
	files, err := os.ReadDir(path)
	if err != nil {
		return conftext.ReadFile(path)
	}
	var all []byte
	for _, file := range files {
		name := filepath.Join(path, file.Name())
		if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() {
			continue // a pipe or a terminal would never end
		}
		if data, err := conftext.ReadFile(name); err == nil && bytes.Contains(data, []byte("-----BEGIN")) {
			all = append(append(all, data...), '\n')
		}
		if len(all) > conftext.MaxSize {
			return nil, fmt.Errorf("the PEM files in %s are larger than %d MiB", path, conftext.MaxSize>>20)
		}
	}
	return all, nil
}
