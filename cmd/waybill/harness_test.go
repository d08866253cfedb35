package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/test/backends"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/pgserver"
	"github.com/waybill-go/waybill/test/testbed"
)

const asCommandEnv = "WAYBILL_TEST_AS_COMMAND"

// TestMain makes the test binary double as the command, so that tests see real exit codes and signals.
func TestMain(m *testing.M) {
	if os.Getenv(asCommandEnv) != "" {
		main()
		return
	}
	pgserver.ThenClose(m).Run()
}

// A shell runs the command in a folder of its own, on a broker with a new topic.
type shell struct {
	*testing.T
	dir, url, topic string
	broker          broker.Broker
	db              string // for $WAYBILL_DB
	stdin           string // for the next command
	stderr          string // of the last one
}

func newShell(t *testing.T) *shell {
	t.Parallel()
	return shellOn(t, backends.URL(t))
}

func shellOn(t *testing.T, url string) *shell {
	b := testbed.Open(t, url)
	return &shell{T: t, dir: t.TempDir(), url: url, broker: b, topic: testbed.Topic(t, b, 1)}
}

func (s *shell) file(name, content string) {
	expect.OK(s.T, os.WriteFile(filepath.Join(s.dir, name), []byte(content), 0o600))
}

func (s *shell) read(name string) string {
	return string(expect.Must(os.ReadFile(filepath.Join(s.dir, name)))(s.T))
}

// command splits line at spaces, with $T as the topic, and appends the further arguments as they are.
func (s *shell) command(line string, more ...string) *exec.Cmd {
	args := append(strings.Fields(strings.ReplaceAll(line, "$T", s.topic)), more...)
	cmd := exec.CommandContext(expect.Within(s.T, 2*expect.Patience), expect.Must(os.Executable())(s.T), args...)
	cache := filepath.Join(s.dir, "cache")
	cmd.Env = append(os.Environ(), asCommandEnv+"=1", "WAYBILL_BROKER="+s.url, "WAYBILL_DB="+s.db, "XDG_CACHE_HOME="+cache, "HOME="+cache, "GORACE=atexit_sleep_ms=0")
	cmd.Dir, cmd.Stdin, s.stdin = s.dir, strings.NewReader(s.stdin), ""
	return cmd
}

// exits runs the command, checks its exit code and that its standard error has says, and returns its output.
func (s *shell) exits(code int, says, line string) string {
	s.Helper()
	cmd := s.command(line)
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != code || !strings.Contains(stderr.String(), says) {
		s.Fatalf("waybill %s: %v, want exit code %d and %q\nstdout: %s\nstderr: %s", line, err, code, says, &stdout, &stderr)
	}
	s.stderr = stderr.String()
	return stdout.String()
}

func (s *shell) ok(line string) string {
	s.Helper()
	return s.exits(0, "", line)
}

// exitCodeAtClosedPipe runs the command with a standard output that nothing reads.
func (s *shell) exitCodeAtClosedPipe(line string) int {
	closed, pipe, err := os.Pipe()
	expect.OK(s.T, err)
	closed.Close()
	defer pipe.Close()
	cmd := s.command(line)
	cmd.Stdout = pipe
	_ = cmd.Run() // the exit code says it
	return cmd.ProcessState.ExitCode()
}

// quiet is ok for a command that must have nothing to say.
func (s *shell) quiet(line string) string {
	s.Helper()
	out := s.ok(line)
	expect.Equal(s.T, s.stderr, "")
	return out
}

// expect checks the named fields of each JSON line, written as "a,b a,b".
func (s *shell) expect(output, fields, want string) {
	s.Helper()
	var rows []string
	for line := range strings.Lines(output) {
		var row map[string]json.RawMessage
		expect.OK(s.T, json.Unmarshal([]byte(line), &row))
		var cells []string
		for field := range strings.SplitSeq(fields, ",") {
			cells = append(cells, strings.Trim(string(row[field]), `"`))
		}
		rows = append(rows, strings.Join(cells, ","))
	}
	expect.Equal(s.T, strings.Join(rows, " "), want)
}

func (s *shell) put(values ...string) { testbed.PutValues(s.T, s.broker, s.topic, 0, values...) }

func (s *shell) stored() []broker.Message { return testbed.ReadAll(s.T, s.broker, s.topic) }

func order(no string) string { return fmt.Sprintf(`<Order No="%s"/>`, no) }
