package kerberos

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jcmturner/gokrb5/v8/gssapi"
	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	"github.com/jcmturner/gokrb5/v8/iana/keyusage"
	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/jcmturner/gokrb5/v8/types"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/test/expect"
)

// The tests with a KDC and a broker are in test/logins.

// FuzzParseCache starts from a file of MIT's kinit, whose ticket has expired, for a realm that is gone.
func FuzzParseCache(f *testing.F) {
	whole := expect.Must(os.ReadFile("testdata/cache"))(f)
	expect.Equal(f, expect.Must(parseCache(whole))(f).client, principal{"orders", "SHOP.TEST"})
	for size := range whole {
		_, err := parseCache(whole[:size:size])
		expect.Equal(f, err != nil, true)
	}
	f.Add(whole)
	f.Fuzz(func(t *testing.T, data []byte) {
		if got, err := parseCache(data); err == nil && got.server != grantingService(got.client.realm, got.client.realm) {
			t.Fatal("got a ticket for", got.server)
		}
	})
}

func TestAWrongKeytabIsRefusedWithoutQuotingIt(t *testing.T) {
	keytabOf := func(encryptionType int32, names ...string) []byte {
		table := keytab.New()
		for _, name := range names {
			expect.OK(t, table.AddEntry(name, "SHOP.TEST", "test-only", time.Now(), 1, encryptionType))
		}
		return expect.Must(table.Marshal())(t)
	}
	good := keytabOf(etypeID.AES128_CTS_HMAC_SHA1_96, "orders")
	for want, data := range map[string][]byte{
		"is not a keytab, or is damaged":                good[:len(good)-5],
		"[a@SHOP.TEST b/c@SHOP.TEST]: name one in full": keytabOf(etypeID.AES128_CTS_HMAC_SHA1_96, "a", "b/c"),
		"RC4 and DES aren't supported":                  keytabOf(etypeID.RC4_HMAC, "orders"),
		"is larger than 4 MiB":                          make([]byte, 5<<20),
	} {
		path := filepath.Join(t.TempDir(), "keytab")
		expect.OK(t, os.WriteFile(path, data, 0o600))
		_, err := New(Config{Keytab: path})
		expect.Is(t, err, broker.ErrAuth)
		if !strings.HasSuffix(err.Error(), want) {
			t.Errorf("got %q, want it to end with %q", err, want)
		}
	}
}

func TestABrokerMustProveThatItOpenedTheTicket(t *testing.T) {
	key := func(b byte) types.EncryptionKey {
		return types.EncryptionKey{KeyType: etypeID.AES128_CTS_HMAC_SHA1_96, KeyValue: bytes.Repeat([]byte{b}, 16)}
	}
	offer := gssapi.WrapToken{Flags: 1, EC: 12, Payload: []byte{1, 1, 0, 0}}
	expect.OK(t, offer.SetCheckSum(key(1), keyusage.GSSAPI_ACCEPTOR_SEAL))
	for ours, refused := range map[byte]bool{1: false, 2: true} {
		done, _, err := session{key: key(ours)}.Challenge(expect.Must(offer.Marshal())(t))
		expect.Equal(t, []bool{done, errors.Is(err, broker.ErrAuth)}, []bool{!refused, refused})
	}
}
