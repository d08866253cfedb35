package config

import (
	"encoding/hex"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/waybill-go/waybill/config/internal/configfile"
	"github.com/waybill-go/waybill/test/expect"
)

// javaReader prints the entries of each file in hexadecimal, a line for each file.
const javaReader = `import java.nio.file.*; import java.util.*;
public class Reader {
  static String hex(Object s) throws Exception { return HexFormat.of().formatHex(s.toString().getBytes("UTF-8")); }
  public static void main(String[] files) throws Exception {
    for (String file : files) {
      var p = new Properties(); p.load(Files.newBufferedReader(Path.of(file))); p.remove("");
      var entries = new TreeSet<String>();
      for (var e : p.entrySet()) entries.add(hex(e.getKey()) + "=" + hex(e.getValue()));
      System.out.println(String.join(" ", entries));
    }
  }
}`

func TestLinesAgreeWithJava(t *testing.T) {
	t.Parallel()
	expect.Program(t, "javac")
	pieces := []string{"a", "b.c", "é", " ", "\t", "\f", "=", ":", "#", "!", "\n", "\n", "\r\n", "\r", `\\`, "\\\n", "\\\r\n", `\n`, `\ `, `\=`, `\q`,
		`\u00e9`, `\uD83D\uDE00`, `\\uD83D`, "${x}"}
	random, dir := rand.New(rand.NewPCG(1, 2)), t.TempDir()
	files := []string{filepath.Join(dir, "Reader.java")}
	expect.OK(t, os.WriteFile(files[0], []byte(javaReader), 0o600))
	for i := range 300 {
		var text strings.Builder
		for range 40 {
			text.WriteString(pieces[random.IntN(len(pieces))])
		}
		files = append(files, filepath.Join(dir, fmt.Sprint(i)))
		expect.OK(t, os.WriteFile(files[i+1], []byte(text.String()), 0o600))
	}
	theirs := strings.Split(strings.ReplaceAll(string(expect.Must(exec.CommandContext(t.Context(), "java", files...).Output())(t)), "\r", ""), "\n")
	for i, file := range files[1:] {
		text, last := expect.Must(configfile.Read(file))(t), map[string]string{}
		for _, l := range readLines(file, text, clientKind{}) {
			last[l.key] = l.value
		}
		delete(last, "")
		var ours []string
		for key, value := range last {
			ours = append(ours, hex.EncodeToString([]byte(key))+"="+hex.EncodeToString([]byte(value)))
		}
		slices.Sort(ours)
		if strings.Join(ours, " ") != theirs[i] {
			t.Fatalf("%q gives %q, and in Java %s", text, last, theirs[i])
		}
	}
}

func FuzzProperties(f *testing.F) {
	f.Add("bootstrap.servers=a:1\nsecurity.protocol=SASL_SSL\nsasl.mechanism=PLAIN\nacks=1\nssl.key.pem=-----BEGIN PRIVATE KEY----- AA== -----END PRIVATE KEY-----")
	f.Add("yfs.kafka.cgrp.global.producer.bootstrap.servers=a,\\\n b\\u00e9\nxmljson.usejson.out.forflows=A")
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "location") {
			t.Skip("it would read a file")
		}
		p, err := parse("file", text+"\n")
		var producer *Producer
		if err == nil {
			producer, err = p.Producer("")
		}
		if err == nil {
			_, err = producer.Kafka.WithDefaults()
		}
		if err != nil && !errors.As(err, new(Mistakes)) {
			t.Fatal("found too late:", err)
		}
	})
}

func FuzzJAAS(f *testing.F) {
	f.Add(`a"b\'; c=d`, `x.Module required a="\101" b='c' d=e;`)
	f.Fuzz(func(t *testing.T, password, line string) {
		_, _, _ = parseJAAS(line) // must not panic
		quoted := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\r", `\r`).Replace(password)
		if _, options, err := parseJAAS(`M required password="` + quoted + `";`); err != nil || options["password"] != password {
			t.Fatalf("got %q, %v", options, err)
		}
	})
}

func FuzzJAASFile(f *testing.F) {
	f.Add("A { m required a=${B}; }; /* } */", `p"};`)
	f.Fuzz(func(t *testing.T, text, password string) {
		_, _, _ = parseJAASFile(text) // must not panic
		module := `M required password="` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\r", `\r`).Replace(password) + `";`
		modules, _, err := parseJAASFile("KafkaClient{" + module + "};")
		if err != nil || len(modules) != 1 || modules[0].text != module {
			t.Fatalf("%q gives %v, %v", module, modules, err)
		}
	})
}
