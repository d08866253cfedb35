package keystores

import (
	"crypto"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"slices"

	"github.com/youmark/pkcs8"
)

// decryptPKCS8 decrypts the content of an ENCRYPTED PRIVATE KEY block.
func decryptPKCS8(der, password []byte) (key crypto.PrivateKey, err error) {
	defer func() {
		if recover() != nil { // the library passes lengths to the cipher unchecked
			key, err = nil, errKeyPassword
		}
	}()
	if tooCostly(der, 0) {
		return nil, errCost
	}
	if usesUnsupportedEncryption(der) {
		return nil, errors.New("the key's encryption is not supported: convert it with openssl pkcs8 -topk8 -v2 aes-256-cbc")
	}
	key, err = pkcs8.ParsePKCS8PrivateKey(der, password)
	if err != nil {
		return nil, errKeyPassword
	}
	return key, nil
}

// The object identifiers of the algorithms that package pkcs8 can decrypt with.
const (
	pbes2  = "1.2.840.113549.1.5.13"
	pbkdf2 = "1.2.840.113549.1.5.12"
	scrypt = "1.3.6.1.4.1.11591.4.11"
)

var (
	pbkdf2Hashes = []string{"", "1.2.840.113549.2.7", "1.2.840.113549.2.9"} // the default, SHA-1 and SHA-256
	ciphers      = []string{
		"2.16.840.1.101.3.4.1.2", "2.16.840.1.101.3.4.1.22", "2.16.840.1.101.3.4.1.42", // AES-CBC
		"2.16.840.1.101.3.4.1.6", "2.16.840.1.101.3.4.1.26", "2.16.840.1.101.3.4.1.46", // AES-GCM
		"1.2.840.113549.3.7", // Triple DES
	}
)

// usesUnsupportedEncryption reads the algorithms that an encrypted key names (RFC 8018), because
// package pkcs8 has no error value that tells an unknown algorithm from a wrong password.
// It reports false for a key that is too damaged to tell.
func usesUnsupportedEncryption(der []byte) bool {
	var key struct{ Scheme pkix.AlgorithmIdentifier }
	if _, err := asn1.Unmarshal(der, &key); err != nil {
		return false
	}
	if key.Scheme.Algorithm.String() != pbes2 {
		return true
	}
	var scheme struct{ Derivation, Cipher pkix.AlgorithmIdentifier }
	if _, err := asn1.Unmarshal(key.Scheme.Parameters.FullBytes, &scheme); err != nil {
		return false
	}
	if !slices.Contains(ciphers, scheme.Cipher.Algorithm.String()) {
		return true
	}
	if derivation := scheme.Derivation.Algorithm.String(); derivation != pbkdf2 {
		return derivation != scrypt
	}
	var derivation struct {
		Salt      []byte
		Rounds    int
		KeyLength int                      `asn1:"optional"`
		Hash      pkix.AlgorithmIdentifier `asn1:"optional"`
	}
	_, err := asn1.Unmarshal(scheme.Derivation.Parameters.FullBytes, &derivation)
	return err == nil && !slices.Contains(pbkdf2Hashes, derivation.Hash.Algorithm.String())
}
