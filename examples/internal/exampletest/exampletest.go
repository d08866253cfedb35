// Package exampletest runs an example as its user does, as a program of its own.
// That also keeps the race detector away from the Wasm compiler, which it slows severalfold.
package exampletest

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/test/expect"
)

// Build compiles the example under test, and returns the program's path.
func Build(t testing.TB) string {
	t.Helper()
	program := filepath.Join(t.TempDir(), "example.exe")
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s", "-o", program).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return program
}

// A Run is a running example.
type Run struct {
	t      testing.TB
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

// Start runs the program, with env added to its environment, until the test ends.
// A test that fails shows the program's output.
func Start(t testing.TB, program string, env []string, args ...string) *Run {
	t.Helper()
	log := expect.Must(os.Create(filepath.Join(t.TempDir(), "log")))(t)
	defer log.Close()
	r := &Run{t, exec.Command(program, args...), log.Name(), make(chan struct{})}
	r.cmd.Env, r.cmd.Stdout, r.cmd.Stderr = append(os.Environ(), env...), log, log
	expect.OK(t, r.cmd.Start())
	go func() {
		defer close(r.exited)
		_ = r.cmd.Wait() // Stop reads ProcessState
	}()
	t.Cleanup(func() {
		r.Kill()
		if t.Failed() {
			t.Logf("%s:\n%s", r.cmd, r.Output())
		}
	})
	return r
}

// Output returns what the program has printed so far.
func (r *Run) Output() string { return string(expect.Must(os.ReadFile(r.log))(r.t)) }

// Until returns once holds does, and ends the test if the program exits first.
func (r *Run) Until(what string, holds func() bool) {
	r.t.Helper()
	expect.Eventually(r.t, what, func() bool { r.alive(what); return holds() })
}

// Announces waits for the program to print the pattern, and returns its groups. Only the
// test's own time-out bounds that, since a loaded machine can take minutes to compile a module.
func (r *Run) Announces(pattern string) []string {
	r.t.Helper()
	for announcement := regexp.MustCompile(pattern); ; time.Sleep(10 * time.Millisecond) {
		if groups := announcement.FindStringSubmatch(r.Output()); groups != nil {
			return groups[1:]
		}
		r.alive(pattern)
	}
}

func (r *Run) alive(before string) {
	r.t.Helper()
	select {
	case <-r.exited:
		r.t.Fatalf("%v before %s", r.cmd.ProcessState, before)
	default:
	}
}

// Kill ends the program with SIGKILL.
func (r *Run) Kill() {
	_ = r.cmd.Process.Kill() // it fails if the program is gone already
	<-r.exited
}

// Stop sends SIGTERM, and ends the test unless the program exits with 0.
func (r *Run) Stop() {
	r.t.Helper()
	expect.OK(r.t, r.cmd.Process.Signal(syscall.SIGTERM))
	expect.Receive(r.t, r.exited)
	expect.Equal(r.t, r.cmd.ProcessState.String(), "exit status 0")
}

// With returns a broker's URL with one more setting.
func With(t testing.TB, url, setting, value string) string {
	t.Helper()
	u := expect.Must(broker.ParseURL(url))(t)
	query := u.Query()
	query.Set(setting, value)
	u.RawQuery = query.Encode()
	return u.String()
}
