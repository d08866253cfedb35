package waybill_test

import (
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/waybill-go/waybill/test/expect"
)

const module = "github.com/waybill-go/waybill/"

// What an application must not pay for unless it asks.
const (
	iggy     = `apache/iggy`
	kafkaGo  = `segmentio/kafka-go`
	sandbox  = `wazero`
	kerberos = `jcmturner`
	aws      = `github.com/aws/`
	unasked  = kerberos + "|" + aws + "|" + others
	others   = `pgx|sqlite|go-sql-driver|opentelemetry|prometheus|alecthomas/kong`
	anyHeavy = noFormat + "|" + avro + "|" + protobuf + "|" + jsonSchema
	nonStd   = `^[^/]+\.[^/]+/`

	// The schema formats' libraries, and all that is heavy besides.
	avro       = `twmb/avro`
	protobuf   = `bufbuild/protocompile`
	jsonSchema = `santhosh-tekuri/jsonschema`
	noFormat   = iggy + "|" + kafkaGo + "|" + sandbox + "|" + unasked
)

// imports says, for the packages that an application imports, what it must not link, and
// what must also stay out of its go.sum.
var imports = []struct{ packages, notLinked, notInGoSum string }{
	{"broker broker/brokertest wasm/guest", nonStd, anyHeavy},
	{"matchers transforms xmldoc table", `franz-go`, anyHeavy},
	{"sender sender/outbox consumer consumer/inbox await await/durable pipe", `franz-go|waybill/(kafka|iggy|schema)`, anyHeavy},
	{"kafka sender config config/services", `kfake|waybill/schema`, anyHeavy},
	{"schema", `franz-go`, anyHeavy},
	{"schema/avro", `franz-go`, noFormat + "|" + protobuf + "|" + jsonSchema},
	{"schema/protobuf", `franz-go`, noFormat + "|" + avro + "|" + jsonSchema},
	{"schema/jsonschema", `franz-go`, noFormat + "|" + avro + "|" + protobuf},
	{"kafka/kafkago", `kfake`, iggy + "|" + sandbox + "|" + unasked},
	{"kafka/kerberos", `kfake`, iggy + "|" + kafkaGo + "|" + sandbox + "|" + others + "|" + aws},
	{"kafka/mskiam", `kfake`, iggy + "|" + kafkaGo + "|" + sandbox + "|" + others + "|" + kerberos},
	{"iggy", `franz-go`, kafkaGo + "|" + sandbox + "|" + unasked},
	{"wasm", `franz-go`, iggy + "|" + kafkaGo + "|" + unasked},
	{"telemetry", `franz-go`, iggy + "|" + kafkaGo + "|" + sandbox + `|pgx|sqlite|go-sql-driver|prometheus`},
}

func TestAnApplicationGetsOnlyWhatItImports(t *testing.T) {
	expect.DependOnSources(t, ".")
	testsImport := map[string][]string{} // by package; go list is slow, and most packages come up many times
	for _, c := range imports {
		roots := strings.Fields(module + strings.ReplaceAll(c.packages, " ", " "+module))
		linked := list(t, `{{if not .Standard}}{{.ImportPath}}{{end}}`, append([]string{"-deps"}, roots...)...)
		forbidden := regexp.MustCompile(c.notLinked + "|" + c.notInGoSum + "|waybill/test/")
		for _, p := range linked {
			if !slices.Contains(roots, p) && forbidden.MatchString(p) {
				t.Errorf("%s links %s", c.packages, p)
			}
		}

		// go mod tidy also keeps what the tests of every linked package import.
		forbidden = regexp.MustCompile(c.notInGoSum)
		for _, p := range linked {
			if !strings.HasPrefix(p, module) {
				continue
			}
			if testsImport[p] == nil {
				testsImport[p] = list(t, `{{.ImportPath}}`, "-deps", "-test", p)
			}
			if i := slices.IndexFunc(testsImport[p], forbidden.MatchString); i >= 0 {
				t.Errorf("%s: the tests of %s put %s in go.sum", c.packages, p, testsImport[p][i])
			}
		}
	}
}

func TestInternalIsSharedAndLiesBelowThePackages(t *testing.T) {
	expect.DependOnSources(t, ".")
	users := map[string]map[string]bool{}
	for _, edge := range list(t, `{{range .Imports}}{{$.ImportPath}}>{{.}} {{end}}`, "./...") {
		from, to, _ := strings.Cut(edge, ">")
		from = strings.TrimPrefix(from, module)
		to, ours := strings.CutPrefix(to, module)
		switch {
		case !ours || strings.HasPrefix(from, "test/"):
		case strings.HasPrefix(to, "internal/"):
			if users[to] == nil {
				users[to] = map[string]bool{}
			}
			owner, _, _ := strings.Cut(from, "/internal/")
			users[to][owner] = true
		case strings.HasPrefix(from, "internal/") && to != "broker":
			t.Errorf("%s imports %s, which lies above it", from, to)
		}
	}
	for _, p := range list(t, `{{.ImportPath}}`, "./internal/...") {
		if name := strings.TrimPrefix(p, module); len(users[name]) < 2 {
			t.Errorf("only %v uses %s: move it there", users[name], name)
		}
	}
}

func list(t *testing.T, format string, args ...string) []string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", append([]string{"list", "-f", format}, args...)...)
	cmd.Stderr = t.Output()
	return strings.Fields(string(expect.Must(cmd.Output())(t)))
}
