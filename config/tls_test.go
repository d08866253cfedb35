package config_test

import (
	"crypto/tls"
	"crypto/x509"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/config"
	"github.com/waybill-go/waybill/kafka"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/test/certs"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

// sendThrough stores a message with the settings in lines, or returns why it can't connect.
func sendThrough(t *testing.T, address string, lines ...string) error {
	t.Helper()
	p, err := load(t, strings.Join(lines, "\n")+"\npartitioner=murmur2\nbootstrap.servers="+address).Producer("")
	if err != nil {
		return err
	}
	b, err := kafka.Open(expect.Context(t), p.Kafka)
	if err != nil {
		return err
	}
	p.Sender.Topic = testbed.Topic(t, testbed.Closing(t, b), 1)
	_, err = testbed.Closing(t, expect.Must(sender.New(b, p.Sender))(t)).Send(expect.Context(t), sender.Message{Value: []byte("order")})
	return err
}

// mutualKafka returns a listener that wants a client certificate: real Kafka's
// if there is one. It makes a folder with ca.crt, client.crt and client.key.
func mutualKafka(t *testing.T) (address, dir string) {
	dir = filepath.ToSlash(t.TempDir())
	if url := os.Getenv(testbed.KafkaMutualEnv); url != "" {
		u := expect.Must(broker.ParseURL(url))(t)
		for name, setting := range map[string]string{"ca.crt": "tls_ca", "client.crt": "tls_cert", "client.key": "tls_key"} {
			write(t, dir, name, read(t, u.Query().Get(setting)))
		}
		return u.Host, dir
	}
	files := expect.Must(certs.Write(dir))(t)
	return fakeKafka(t, files, expect.Must(tls.LoadX509KeyPair(files.Server.Cert, files.Server.Key))(t), tls.RequireAndVerifyClientCert), dir
}

func fakeKafka(t *testing.T, files certs.Files, identity tls.Certificate, clients tls.ClientAuthType) string {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(read(t, files.CA)))
	cluster := expect.Must(kfake.NewCluster(kfake.NumBrokers(1),
		kfake.TLS(&tls.Config{Certificates: []tls.Certificate{identity}, ClientCAs: roots, ClientAuth: clients})))(t)
	t.Cleanup(cluster.Close)
	return cluster.ListenAddrs()[0]
}

func read(t *testing.T, path string) string { return string(expect.Must(os.ReadFile(path))(t)) }

func TestPEMInEveryForm(t *testing.T) {
	t.Parallel()
	address, dir := mutualKafka(t)
	ca, cert, key := read(t, dir+"/ca.crt"), read(t, dir+"/client.crt"), read(t, dir+"/client.key")
	continued, escaped := strings.NewReplacer("\n", " \\\n  ").Replace, strings.NewReplacer("\n", `\n`).Replace
	write(t, dir, "windows.pem", "\uFEFF"+strings.ReplaceAll(cert+key, "\n", "\r\n"))
	for _, lines := range [][]string{
		{"ssl.ca.location=" + dir + "/ca.crt", "ssl.certificate.location=" + dir + "/client.crt", "ssl.key.location=" + dir + "/client.key"},
		{"ssl.ca.location=" + dir, "ssl.keystore.type=PEM", "ssl.keystore.location=" + dir + "/windows.pem", "ssl.protocol=TLSv1.2"},
		{"ssl.truststore.certificates=" + continued(ca), "ssl.keystore.certificate.chain=" + continued(cert), "ssl.keystore.key=" + continued(key)},
		{"ssl.ca.pem=" + escaped(ca), "ssl.certificate.pem=" + escaped(cert), "ssl.key.pem=" + escaped(key),
			"ssl.cipher.suites=TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384"},
		{"ssl.ca.pem=" + continued(ca), "ssl.certificate.pem=" + escaped(cert), "ssl.key.pem=" + continued(key),
			"ssl.cipher.suites=ECDHE-RSA-AES128-SHA:ECDHE-ECDSA-AES256-GCM-SHA384", "ssl.enabled.protocols=TLSv1.2"},
	} {
		expect.OK(t, sendThrough(t, address, strings.Join(lines, "\n\n"), "", "security.protocol=SSL"))
	}

	p := producer(t, "security.protocol=SSL", "ssl.certificate.pem="+escaped(cert), "ssl.key.pem="+escaped(key))
	expect.Equal(t, setting(t, p.Settings, "ssl.key.pem").Value, "(hidden)")
	beside := expect.Must(config.Load(write(t, dir, "p", group("producer", "security.protocol=SSL", "ssl.ca.location=ca.crt"))))(t)
	expect.Must(beside.Producer(""))(t)
}

func TestStoresFromKeytoolAndOpenSSL(t *testing.T) {
	t.Parallel()
	address, dir := mutualKafka(t)
	for _, command := range []string{
		"openssl pkcs12 -export -in client.crt -inkey client.key -name client -out openssl.p12 -passout pass:s3cr3t",
		"openssl pkcs8 -topk8 -in client.key -out pkcs8.key -passout pass:s3cr3t",
		"openssl pkcs8 -topk8 -scrypt -in client.key -out scrypt.key -passout pass:s3cr3t",
		"openssl pkcs8 -topk8 -v2 des3 -v2prf hmacWithSHA1 -in client.key -out des3.key -passout pass:s3cr3t",
		"openssl pkcs8 -topk8 -v1 PBE-SHA1-3DES -in client.key -out pbes1.key -passout pass:s3cr3t",
		"openssl pkcs8 -topk8 -v2 camellia-256-cbc -in client.key -out camellia.key -passout pass:s3cr3t",
		"openssl pkcs8 -topk8 -v2 aes-256-cbc -v2prf hmacWithSHA512 -in client.key -out sha512.key -passout pass:s3cr3t",
		"openssl ec -aes256 -in client.key -out legacy.key -passout pass:s3cr3t",
		"keytool -importcert -noprompt -alias ca -file ca.crt -keystore trust.jks -storetype JKS -storepass s3cr3t",
		"keytool -importcert -noprompt -alias ca -file ca.crt -keystore trust.p12 -storetype PKCS12 -storepass s3cr3t",
		"keytool -importkeystore -srckeystore openssl.p12 -srcstorepass s3cr3t -srcalias client -destkeystore key.jks -deststoretype JKS " +
			"-deststorepass s3cr3t -destkeypass s3cr3t-key",
		"cp trust.p12 both.p12",
		"keytool -importkeystore -srckeystore openssl.p12 -srcstorepass s3cr3t -destkeystore both.p12 -deststorepass s3cr3t",
	} {
		args := strings.Fields(command)
		cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
		cmd.Dir = dir
		expect.Met(t, cmd.Err)
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", command, err, out)
		}
	}
	connect := func(lines string) error {
		lines = strings.NewReplacer("location=", "location="+dir+"/", " ", "\nssl.").Replace(" " + lines)
		return sendThrough(t, address, "security.protocol=SSL"+lines)
	}
	const passwords = " truststore.password=s3cr3t keystore.password=s3cr3t"
	for _, lines := range []string{
		"truststore.location=trust.jks keystore.location=key.jks key.password=s3cr3t-key keystore.type=JKS" + passwords,
		"truststore.location=trust.p12 keystore.location=openssl.p12 keystore.type=pkcs12" + passwords,
		"truststore.location=both.p12 keystore.location=both.p12" + passwords,
		"truststore.location=trust.jks key.location=pkcs8.key certificate.location=client.crt key.password=s3cr3t",
		"ca.location=ca.crt key.location=scrypt.key certificate.location=client.crt key.password=s3cr3t",
		"ca.location=ca.crt key.location=des3.key certificate.location=client.crt key.password=s3cr3t",
		"ca.location=ca.crt key.location=legacy.key certificate.location=client.crt key.password=s3cr3t",
	} {
		expect.OK(t, connect(lines))
	}
	jks := read(t, dir+"/trust.jks")
	write(t, dir, "padded.jks", jks+"\n")
	write(t, dir, "short.jks", jks[:len(jks)-5])
	write(t, dir, "half.jks", jks[:len(jks)/2])
	expect.OK(t, connect("truststore.location=padded.jks key.location=client.key certificate.location=client.crt"))
	twice := producer(t, "security.protocol=SSL", "ssl.keystore.location="+dir+"/trust.jks")
	expect.Equal(t, setting(t, twice.Settings, "ssl.keystore.location").Note, "it has no private key, so no client certificate is sent")
	for lines, want := range map[string]string{
		"truststore.location=trust.jks truststore.password=s3cr3t!": "store's password is wrong",
		"truststore.location=short.jks":                             "store is damaged",
		"truststore.location=half.jks":                              "store is damaged",
		"key.location=pkcs8.key key.password=s3cr3t!":               "key's password is wrong",
		"key.location=pbes1.key key.password=s3cr3t":                "encryption is not supported",
		"key.location=camellia.key key.password=s3cr3t":             "encryption is not supported",
		"key.location=sha512.key key.password=s3cr3t":               "encryption is not supported",
		"truststore.location=trust.p12":                             "store's password is wrong",
		"keystore.location=key.jks" + passwords:                     "key's password is wrong",
		"key.location=client.crt":                                   "no private key",
		"key.location=pkcs8.key certificate.location=client.crt":    "key's password is wrong",
		"key.location=legacy.key certificate.location=client.crt":   "key's password is wrong",
		"key.location=client.key certificate.location=ca.crt":       "no certificate for the private key",
		"truststore.location=client.key":                            "holds no certificate",
		"truststore.location=none.jks":                              "there is no file",
		"cipher.suites=TLS_RSA_WITH_RC4_128_SHA":                    "neither TLSv1.2 nor TLSv1.3",
		"enabled.protocols=TLSv1.3 protocol=TLSv1.2":                "neither TLSv1.2 nor TLSv1.3",
		"keystore.type=PKCS11":                                      "want one of JKS, PEM, PKCS12",
	} {
		wantMistakes(t, connect(lines), "2 "+want)
	}
}

func TestTheHostCheckCanGoWhileTheChainCheckStays(t *testing.T) {
	t.Parallel()
	files, strangers := expect.Must(certs.Write(t.TempDir()))(t), expect.Must(certs.Write(t.TempDir()))(t)
	address := fakeKafka(t, files, expect.Must(tls.LoadX509KeyPair(files.Server.Cert, files.Server.Key))(t), tls.NoClientCert)
	connect := func(ca, line string) error {
		p := producer(t, "security.protocol=SSL", "ssl.ca.location="+filepath.ToSlash(ca), line)
		p.Kafka.Brokers, p.Kafka.TLS.ServerName = []string{address}, "another-name"
		b, err := kafka.Open(expect.Context(t), p.Kafka)
		if err == nil {
			testbed.Closing(t, b)
		}
		return err
	}
	expect.Is(t, connect(files.CA, "client.id=default"), broker.ErrAuth)
	expect.OK(t, connect(files.CA, "ssl.endpoint.identification.algorithm="))
	expect.Is(t, connect(strangers.CA, "ssl.endpoint.identification.algorithm=none"), broker.ErrAuth)
	expect.OK(t, connect(strangers.CA, "enable.ssl.certificate.verification=false"))
}

func TestAnEmptyOverrideLeavesTheHostCheckOn(t *testing.T) {
	const key = "ssl.endpoint.identification.algorithm"
	for _, value := range []string{"https", "none", ""} {
		p := load(t, group("producer", "security.protocol=SSL", key+"="+value))
		expect.Equal(t, expect.Must(p.Producer("", config.Override{Key: key}))(t).Kafka.TLS.InsecureSkipVerify, false)
	}
}
