package expect

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Program ends the test unless name is on PATH.
func Program(t testing.TB, name string) {
	t.Helper()
	_, err := exec.LookPath(name)
	Met(t, err)
}

// Met skips the test if err, which says what is missing, isn't nil. Where the
// environment variable CI is set it fails the test, so that no skip goes unseen.
func Met(t testing.TB, err error) {
	t.Helper()
	switch {
	case err == nil:
	case os.Getenv("CI") != "":
		t.Fatal(err)
	default:
		t.Skip("SKIPPED:", err)
	}
}

// Env returns the variable's value, or skips the test.
func Env(t testing.TB, env string) string {
	t.Helper()
	if os.Getenv(env) == "" {
		t.Skipf("SKIPPED: needs a real server in $%s; make test-real runs it", env)
	}
	return os.Getenv(env)
}

// Long skips a slow test that doesn't depend on $WAYBILL_TEST_BROKER under -short, with which
// make test-real repeats the tests for each further backend.
func Long(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("SKIPPED: a long test, under -short")
	}
}

// DependOnSources makes go test run the test again when a Go file under dir changes.
// It sees only the files that a test touches itself, not those that its commands read.
func DependOnSources(t testing.TB, dir string) {
	t.Helper()
	OK(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && path != dir && (strings.HasPrefix(entry.Name(), ".") || entry.Name() == "target"):
			return filepath.SkipDir
		case filepath.Ext(path) == ".go":
			_, err = os.Stat(path)
		}
		return err
	}))
}
