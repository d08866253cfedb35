package urlconfig_test

import (
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/waybill-go/waybill/internal/urlconfig"
	"github.com/waybill-go/waybill/test/certs"
	"github.com/waybill-go/waybill/test/expect"
)

func TestPEMFilesAsEditorsSaveThem(t *testing.T) {
	for name, save := range map[string]func(string) string{
		"BOM and CRLF": func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") },
		"UTF-16":       func(text string) string { return "\xfe\xff\x00" + strings.Join(strings.Split(text, ""), "\x00") },
		"CR":           func(text string) string { return strings.ReplaceAll(text, "\n", "\r") },
		"indented":     func(text string) string { return "  " + strings.ReplaceAll(text, "\n", " \n\n  ") },
	} {
		t.Run(name, func(t *testing.T) {
			files := expect.Must(certs.Write(t.TempDir()))(t)
			query := url.Values{"tls_ca": {files.CA}, "tls_cert": {files.Client.Cert}, "tls_key": {files.Client.Key}}
			s := urlconfig.Of(&url.URL{RawQuery: query.Encode()})
			clean, _ := s.TLS()
			for _, path := range query {
				expect.OK(t, os.WriteFile(path[0], []byte(save(string(expect.Must(os.ReadFile(path[0]))(t)))), 0o600))
			}
			saved, _ := s.TLS()
			expect.OK(t, s.Err())
			expect.Equal(t, saved.RootCAs.Equal(clean.RootCAs), true)
			expect.Equal(t, saved.Certificates[0].Certificate, clean.Certificates[0].Certificate)
		})
	}
}
