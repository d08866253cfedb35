package krb5conf

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/waybill-go/waybill/test/expect"
)

const sample = `Text before the first section.
includedir conf.d
includedir missing.d
[libdefaults]
	# default_realm = OLD.TEST
	default_realm = SHOP.TEST ; the main one
	dns_canonicalize_hostname = fallback
	rdns = No
[realms]
	SHOP.TEST = {
		kdc = one
		auth_to_local_names = {
			kdc = not-one
		}
		kdc = "two:88"
	}
	OFFICE.TEST =
	{
		kdc = three
	}*
[domain_realm]
	.shop.test = SHOP.TEST
	lab.shop.test = LAB.TEST
`

func write(t *testing.T, path, text string) string {
	expect.OK(t, os.MkdirAll(filepath.Dir(path), 0o700))
	expect.OK(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestAFileWithWhatItIncludes(t *testing.T) {
	dir := t.TempDir()
	main := write(t, filepath.Join(dir, "krb5.conf"), "\ufeff"+strings.ReplaceAll(sample, "\n", "\r\n"))
	write(t, filepath.Join(dir, "conf.d", "site.conf"), "[realms]\nSHOP.TEST = {\nkdc = zero\n}")
	write(t, filepath.Join(dir, "conf.d", "site.conf.old"), "[libdefaults]\ndefault_realm = OLD.TEST")
	f := expect.Must(Load(filepath.Join(dir, "missing") + string(os.PathListSeparator) + main))(t)
	expect.Equal(t, f.Get("libdefaults", "default_realm"), "SHOP.TEST")
	expect.Equal(t, f.All("realms", "SHOP.TEST", "kdc"), []string{"zero", "one", "two:88"})
	expect.Equal(t, f.All("realms", "OFFICE.TEST", "kdc"), []string{"three"})
	expect.Equal(t, []bool{f.Off("rdns"), f.Off("dns_canonicalize_hostname"), f.Off("dns_lookup_kdc")}, []bool{true, false, false})
	for host, realm := range map[string]string{"a.b.shop.test": "SHOP.TEST", "a.lab.shop.test": "LAB.TEST", "shop.test": "", "localhost": ""} {
		expect.Equal(t, f.RealmOf(host), realm)
	}
}

func TestMistakes(t *testing.T) {
	path := filepath.Join(t.TempDir(), "krb5.conf")
	_, err := Load(path)
	expect.Is(t, err, fs.ErrNotExist)
	for text, want := range map[string]string{
		"[realms]\nkdc one":                                    "krb5.conf: line 2: want",
		"include krb5.conf":                                    "as in a loop",
		"[realms]" + strings.Repeat("\na={", 20):               "more than 8 blocks",
		strings.Repeat(strings.Repeat(" ", 1<<10)+"\n", 5<<10): "4 MiB",
	} {
		_, err := Load(write(t, path, text))
		expect.Says(t, err, want)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sample, "a.shop.test")
	f.Fuzz(func(t *testing.T, text, host string) {
		p := parser{File: &File{values: map[string][]string{}}, include: func(string, string) error { return nil }}
		for line := range strings.Lines(text) {
			_ = p.parse(line) // must not panic
		}
		if realm := p.RealmOf(host); !strings.Contains(text, realm) {
			t.Fatalf("the realm %q is not in the file", realm)
		}
	})
}
