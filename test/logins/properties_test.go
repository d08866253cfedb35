package logins_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	"github.com/jcmturner/gokrb5/v8/keytab"

	"github.com/waybill-go/waybill/config"
	"github.com/waybill-go/waybill/test/expect"
)

const (
	connection = "bootstrap.servers=localhost:9092\nsecurity.protocol=SASL_SSL"
	krb5JAAS   = "sasl.jaas.config=com.sun.security.auth.module.Krb5LoginModule required "
)

// folderWithKeytabs has a.keytab and b.keytab, both for orders@SHOP.TEST.
func folderWithKeytabs(t *testing.T) string {
	table, dir := keytab.New(), t.TempDir()
	expect.OK(t, table.AddEntry("orders", "SHOP.TEST", "test-only", time.Now(), 1, etypeID.AES128_CTS_HMAC_SHA1_96))
	for _, name := range []string{"a.keytab", "b.keytab"} {
		write(t, dir, name, string(expect.Must(table.Marshal())(t)))
	}
	return dir
}

func TestTheReportSaysWhoLogsIn(t *testing.T) {
	dir := folderWithKeytabs(t)
	const ibm = "sasl.jaas.config=com.ibm.security.auth.module.Krb5LoginModule required "
	for lines, want := range map[string]string{
		"sasl.kerberos.service.name=kafka":                                                "with the ticket cache that kinit writes",
		"sasl.kerberos.keytab=FILE:a.keytab\nsasl.kerberos.kinit.cmd=true":                "with the keytab a.keytab",
		krb5JAAS + `useKeyTab=true keyTab="a.keytab" principal="orders@SHOP.TEST";`:       "with the keytab a.keytab, as orders@SHOP.TEST",
		krb5JAAS + `useTicketCache=true useKeyTab=true keyTab="a.keytab";`:                "with the keytab a.keytab",
		krb5JAAS + `useTicketCache=true useKeyTab=true keyTab="no" ticketCache=c;`:        "with the ticket cache c",
		krb5JAAS + `useTicketCache=true keyTab="a.keytab";`:                               "with the ticket cache that kinit writes",
		ibm + `credsType=both useKeytab="file://` + filepath.ToSlash(dir) + `/b.keytab";`: "with the keytab b.keytab",
		"sasl.mechanism=AWS_MSK_IAM\n" + iamJAAS + `awsRoleArn="` + role + `";`:           "as the role " + role + ", in the session aws-msk-iam-auth",
	} {
		settings := expect.Must(producer(t, dir, connection, lines))(t).Settings
		mechanism := settings[slices.IndexFunc(settings, func(s config.Setting) bool { return s.Key == "sasl.mechanism" })]
		expect.Equal(t, strings.ReplaceAll(mechanism.Note, dir+string(filepath.Separator), ""), want)
	}
}

func TestLoginMistakesInProperties(t *testing.T) {
	dir := folderWithKeytabs(t)
	const iam = "sasl.mechanism=AWS_MSK_IAM\n"
	for lines, want := range map[string]string{
		"sasl.kerberos.keytba=a.keytab":                                                    `:3: sasl.kerberos.keytba: unknown key "sasl.kerberos.keytba"; the nearest is "sasl.kerberos.keytab"`,
		"sasl.kerberos.keytab=client.properties":                                           "is not a keytab",
		"sasl.kerberos.keytab=a.keytab\nsasl.kerberos.principal=other":                     "no key for other",
		"sasl.kerberos.keytab=a.keytab\n" + krb5JAAS + "useTicketCache=true;":              "gives another keytab, or none",
		"sasl.kerberos.service.name=a\n" + krb5JAAS + "useTicketCache=true serviceName=b;": "gives another serviceName",
		krb5JAAS + `keyTab="a.keytab";`:                                                    "needs useKeyTab=true",
		krb5JAAS + `useKeyTab=true keytab="a.keytab" useTicketCache=true;`:                 `the nearest is "keyTab"`,
		iamJAAS + ";": "sasl.mechanism GSSAPI needs com.sun.",
		iam + iamJAAS + `awsRoleARN="` + role + `";`:                      `the nearest is "awsRoleArn"`,
		iam + iamJAAS + `awsProfileName=a awsRoleArn="` + role + `";`:     "keep one",
		iam + iamJAAS + `awsRoleAccessKeyId=a awsRoleSecretAccessKey=b;`:  "with awsRoleArn",
		iam + "sasl.client.callback.handler.class=com.example.OwnHandler": "Java classes can't be loaded",
	} {
		_, err := producer(t, dir, connection, lines, "partitioner=murmur2_random")
		expect.Says(t, err, want)
		expect.Equal(t, strings.Count(err.Error(), "\n"), 0)
	}
}

// Services share a broker, and so a transaction, only if this holds.
func TestProducersWithOneLoginHaveTheSameConnection(t *testing.T) {
	dir := folderWithKeytabs(t)
	with := func(keytab string) *config.Producer {
		return expect.Must(producer(t, dir, connection, "sasl.kerberos.keytab="+keytab))(t)
	}
	expect.Equal(t, with("a.keytab").SameConnection(with("a.keytab")), true)
	expect.Equal(t, with("a.keytab").SameConnection(with("b.keytab")), false)
}
