package config_test

import (
	"encoding/asn1"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/waybill-go/waybill/config"
	"github.com/waybill-go/waybill/test/expect"
)

func numbered(n int, format string) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format+"\n", i)
	}
	return text.String()
}

func TestAFileThatWouldGrowWithoutBoundIsRefused(t *testing.T) {
	t.Setenv("LONG", strings.Repeat("x", 10_000))
	for text, want := range map[string]string{
		"client.id=" + strings.Repeat("${LONG}", 500_000):             "more than 1 MiB",
		"batch.size=" + strings.Repeat("${LONG}", 500_000):            "more than 1 MiB",
		numbered(1000, "metrics.m%d="+strings.Repeat("${LONG}", 100)): "more than 1 MiB",
		"bootstrap.servers=" + strings.Repeat("a,", 1001):             "more than 1000 addresses",
		numbered(1000, "ssl.unknown%d=a"):                             "too many mistakes",
		strings.Repeat("a\n", 2_000_000):                              "more than 50000 entries",
	} {
		p, err := config.Load(write(t, t.TempDir(), "p", "bootstrap.servers=a\n"+text))
		if err == nil {
			_, err = p.Producer("")
		}
		expect.Says(t, err, want)
	}
}

func TestEndlessFilesAreRefused(t *testing.T) {
	const endless, want = "/dev/zero", "larger than 4 MiB"
	if _, err := os.Stat(endless); err != nil {
		t.Skip("SKIPPED:", err)
	}
	_, err := config.Load(endless)
	expect.Says(t, err, want)
	folder := t.TempDir()
	for _, name := range []string{"a", "b"} {
		write(t, folder, name, "-----BEGIN"+strings.Repeat(" ", 3<<20))
	}
	for _, line := range []string{
		"ssl.truststore.location=" + endless, "ssl.keystore.location=" + endless, "ssl.certificate.location=" + endless, "ssl.ca.location=" + folder,
	} {
		_, err = load(t, group("producer", "security.protocol=SSL", line)).Producer("")
		wantMistakes(t, err, "2 "+want)
	}
	_, err = producer(t, saslSSL, "sasl.mechanism=OAUTHBEARER", "sasl.oauthbearer.token.endpoint.url=file://"+endless).Kafka.SASL.Token(t.Context())
	expect.Says(t, err, want)
}

func TestAStoreThatWouldHashForHoursIsRefused(t *testing.T) {
	type id = asn1.ObjectIdentifier
	der := func(v ...any) []byte { return expect.Must(asn1.Marshal(v))(t) }
	salt := make([]byte, 128)
	key := func(derivation id, parameters ...any) []byte {
		pbes2, aes := id{1, 2, 840, 113549, 1, 5, 13}, id{2, 16, 840, 1, 101, 3, 4, 1, 42}
		return pem.EncodeToMemory(&pem.Block{Type: "ENCRYPTED PRIVATE KEY",
			Bytes: der([]any{pbes2, []any{[]any{derivation, parameters}, []any{aes, salt[:16]}}}, salt)})
	}
	content := asn1.RawValue{Class: asn1.ClassContextSpecific, IsCompound: true, Bytes: expect.Must(asn1.Marshal(der()))(t)}
	for _, store := range [][]byte{
		key(id{1, 2, 840, 113549, 1, 5, 12}, salt, int64(1<<40)),                                                                             // PBKDF2
		key(id{1, 3, 6, 1, 4, 1, 11591, 4, 11}, salt, 1<<22, 8, 1),                                                                           // scrypt
		der(3, []any{id{1, 2, 840, 113549, 1, 7, 1}, content}, []any{[]any{[]any{id{1, 3, 14, 3, 2, 26}}, salt[:20]}, salt, int64(1 << 40)}), // PKCS12
	} {
		path := filepath.ToSlash(write(t, t.TempDir(), "store", string(store)))
		_, err := load(t, group("producer", "security.protocol=SSL", "ssl.keystore.location="+path, "ssl.keystore.password=s3cr3t")).Producer("")
		wantMistakes(t, err, "2 rounds of hashing")
	}
}
