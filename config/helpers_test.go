package config_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/waybill-go/waybill/config"
	"github.com/waybill-go/waybill/test/expect"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// secret is in no error and no report.
const secret = "s3cr3t"

func write(t testing.TB, dir, name, text string) string {
	path := filepath.Join(dir, name)
	expect.OK(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func load(t testing.TB, text string) *config.Properties {
	t.Helper()
	return expect.Must(config.Load(write(t, t.TempDir(), "test.properties", text)))(t)
}

// group writes the lines as one role of the global group, followed by an address.
func group(role string, lines ...string) string {
	prefix := "kafka.cgrp.global." + role + "."
	return prefix + strings.Join(append(slices.Clone(lines), "bootstrap.servers=localhost:9092"), "\n"+prefix)
}

func producer(t testing.TB, lines ...string) *config.Producer {
	t.Helper()
	return expect.Must(load(t, group("producer", lines...)).Producer(""))(t)
}

func setting(t testing.TB, settings []config.Setting, key string) config.Setting {
	t.Helper()
	i := slices.IndexFunc(settings, func(s config.Setting) bool { return s.Key == key })
	if i < 0 || strings.Contains(fmt.Sprint(settings), secret) {
		t.Fatalf("want %s and no secret in %v", key, settings)
	}
	return settings[i]
}

// wantMistakes takes each mistake as its line, a space, and a part of its reason.
func wantMistakes(t testing.TB, err error, want ...string) {
	t.Helper()
	got, _ := errors.AsType[config.Mistakes](err)
	if !slices.EqualFunc(got, want, func(m config.Mistake, want string) bool {
		line, part, _ := strings.Cut(want, " ")
		return fmt.Sprint(m.Line) == line && strings.Contains(m.Reason, part) && !strings.Contains(m.Reason, secret)
	}) {
		t.Errorf("got:\n%v\nwant %q", err, want)
	}
}
