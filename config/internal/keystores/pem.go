package keystores

import (
	"crypto"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"regexp"
	"strings"

	"github.com/waybill-go/waybill/config/internal/configfile"
)

var boundary = regexp.MustCompile(`\s*(-----(?:BEGIN|END) [A-Z0-9 ]+-----)\s*`)

func readPEM(data []byte, keyPassword *string) (c contents, err error) {
	text, _ := configfile.Decode(data) // data that isn't text fails the next check
	if !boundary.MatchString(text) {
		return c, errors.New("want PEM, PKCS12 or JKS")
	}
	// Put each boundary back on its own line: a properties file joins continued lines.
	rest := []byte(boundary.ReplaceAllString(text, "\n$1\n"))
	for {
		var block *pem.Block
		block, rest = pem.Decode(rest)
		switch {
		case block == nil:
			return c, nil
		case block.Type == "CERTIFICATE":
			c.addCertificate(block.Bytes)
		case strings.HasSuffix(block.Type, "PRIVATE KEY") && keyPassword != nil:
			key, err := parseKey(block, []byte(*keyPassword))
			if err != nil {
				return c, err
			}
			c.keys = append(c.keys, key)
		}
	}
}

//nolint:staticcheck // OpenSSL's old encryption is weak, but keys made for librdkafka have it
func parseKey(block *pem.Block, password []byte) (key crypto.PrivateKey, err error) {
	der := block.Bytes
	if x509.IsEncryptedPEMBlock(block) {
		if der, err = x509.DecryptPEMBlock(block, password); err != nil {
			return nil, errKeyPassword
		}
	}
	switch block.Type {
	case "RSA PRIVATE KEY":
		key, err = x509.ParsePKCS1PrivateKey(der)
	case "EC PRIVATE KEY":
		key, err = x509.ParseECPrivateKey(der)
	case "ENCRYPTED PRIVATE KEY":
		return decryptPKCS8(der, password)
	default:
		key, err = x509.ParsePKCS8PrivateKey(der)
	}
	if err != nil {
		return nil, errKeyPassword
	}
	return key, nil
}
