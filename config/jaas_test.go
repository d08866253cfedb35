package config

import (
	"encoding/hex"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/kafkaserver"
)

// javaJAAS prints the options of each line, all in hexadecimal, or "-" for a line that Kafka refuses.
const javaJAAS = `import java.util.*; import org.apache.kafka.common.config.types.Password; import org.apache.kafka.common.security.JaasContext;
public class Jaas {
  static String hex(Object s) throws Exception { return HexFormat.of().formatHex(s.toString().getBytes("UTF-8")); }
  public static void main(String[] args) throws Exception {
    for (var in = new Scanner(System.in); in.hasNextLine(); ) {
      var line = new Password(new String(HexFormat.of().parseHex(in.nextLine()), "UTF-8"));
      try {
        var options = new TreeSet<String>();
        for (var e : JaasContext.loadClientContext(Map.of("sasl.jaas.config", line)).configurationEntries().get(0).getOptions().entrySet())
          options.add(hex(e.getKey()) + "=" + hex(e.getValue()));
        System.out.println("> " + String.join(" ", options));
      } catch (RuntimeException e) { System.out.println("> -"); }
    }
  }
}`

func TestJAASLinesThatJavaTakesReadTheSame(t *testing.T) {
	t.Parallel()
	libs := expect.Env(t, kafkaserver.LibsEnv)
	expect.Program(t, "javac")
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(pieces ...string) string { return pieces[random.IntN(len(pieces))] }
	gap := func() string {
		return pick(" ", " ", " ", "", "", "\t", "\r\n", "/* a=\"b; */", "/**/", "/*/\n*/", "// c;\n", "/d\r")
	}
	word := func() string {
		quote, text := pick(`"`, `"`, "'", ""), ""
		if quote == "" {
			return pick("a", "é", "注", "$", "_") + pick("", "b.c", "007", "-")
		}
		for range random.IntN(4) {
			text += pick("a", "007", "注", "$@+-*#{", `\\`, `\101`, `\477`, `\t`, `\q`, pick(" ", "/", ";", "=", "'", `"`, `\"`, "\n", "\\\n"))
		}
		return quote + text + quote
	}
	var lines, encoded []string
	for range 5000 {
		line := gap() + "a.Module " + gap() + pick("required", "OPTIONAL", `"requisite"`) + " "
		for range random.IntN(4) {
			line += word() + gap() + "=" + gap() + word() + gap()
		}
		line += ";" + gap()
		lines, encoded = append(lines, line), append(encoded, hex.EncodeToString([]byte(line)))
	}
	source := filepath.Join(t.TempDir(), "Jaas.java")
	expect.OK(t, os.WriteFile(source, []byte(javaJAAS), 0o600))
	java := exec.CommandContext(t.Context(), "java", "-cp", filepath.Join(libs, "*"), source)
	java.Stdin, java.Stderr = strings.NewReader(strings.Join(encoded, "\n")), t.Output()
	theirs, used := strings.Split(string(expect.Must(java.Output())(t)), "> ")[1:], 0
	for i, line := range lines {
		_, options, err := parseJAAS(line)
		var ours []string
		for name, value := range options {
			ours = append(ours, hex.EncodeToString([]byte(name))+"="+hex.EncodeToString([]byte(value)))
		}
		slices.Sort(ours)
		want := strings.TrimSpace(theirs[i])
		if want == "-" {
			continue
		}
		used++
		if err != nil || strings.Join(ours, " ") != want {
			t.Fatalf("%q gives %q, %v, and in Java %s", line, options, err, want)
		}
	}
	expect.Equal(t, used > len(lines)/3, true)
}
