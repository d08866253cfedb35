package wasm_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/wasmtest"
	"github.com/waybill-go/waybill/transforms"
	"github.com/waybill-go/waybill/wasm"
)

// A watched is a watched file in a synctest bubble, where waiting takes no time.
type watched struct {
	*wasm.Swappable
	t    *testing.T
	path string
	log  swapLog
}

func watch(t *testing.T, first []byte, cacheDir string) *watched {
	w := &watched{t: t, path: filepath.Join(t.TempDir(), "module.wasm")}
	w.write(first)
	cfg := w.log.config()
	cfg.CacheDir, cfg.Timeout = cacheDir, 2*time.Hour
	w.Swappable = expect.Must(wasm.Watch(t.Context(), w.path, cfg))(t)
	t.Cleanup(func() { _ = w.Close(t.Context()) })
	time.Sleep(time.Millisecond) // so that the test never acts at the same instant as the watcher
	return w
}

func (w *watched) write(module []byte) { expect.OK(w.t, os.WriteFile(w.path, module, 0o600)) }

func sha(module []byte) string { return fmt.Sprintf("%x", sha256.Sum256(module)) }

// takes checks that module runs after a second.
func (w *watched) takes(module []byte) {
	w.t.Helper()
	old := w.SHA256()
	time.Sleep(time.Second)
	w.log.want(w.t, "replaced", "old_sha256="+old, "new_sha256="+sha(module), w.path)
	expect.Equal(w.t, w.SHA256(), sha(module))
}

// refuses checks that nothing changes through the first retries, and that one line says why.
func (w *watched) refuses(says ...string) {
	w.t.Helper()
	old := w.SHA256()
	time.Sleep(4 * time.Second)
	w.log.want(w.t, append(says, "refused", "old_sha256="+old)...)
	expect.Equal(w.t, w.SHA256(), old)
}

func TestWatchSeesEveryWayToChangeAFile(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		cache := t.TempDir()
		w := watch(t, wasmtest.Stamp(0), cache)
		dir := filepath.Dir(w.path)
		in := func(name string) string { return filepath.Join(dir, name) }
		// As the kubelet updates a volume: the file is a link into "..data", a link that a rename replaces.
		mount := func(name string, module []byte) error {
			return errors.Join(os.Mkdir(in(name), 0o700), os.WriteFile(in(name+"/module.wasm"), module, 0o600),
				os.Symlink(name, in("..new")), os.Rename(in("..new"), in("..data")))
		}
		for i, change := range []func(module []byte) error{
			func(module []byte) error { return os.WriteFile(w.path, module, 0o600) },
			func(module []byte) error {
				return errors.Join(os.WriteFile(in("new"), module, 0o600), os.Rename(in("new"), w.path))
			},
			func(module []byte) error { // the same size and time
				old := expect.Must(os.Stat(w.path))(t)
				return errors.Join(os.WriteFile(w.path, module, 0o600), os.Chtimes(w.path, old.ModTime(), old.ModTime()))
			},
			func(module []byte) error {
				expect.OK(t, os.Remove(w.path))
				w.refuses("no such file")
				return os.WriteFile(w.path, module, 0o600)
			},
			func(module []byte) error {
				return errors.Join(mount("..1", module), os.Remove(w.path), os.Symlink("..data/module.wasm", w.path))
			},
			func(module []byte) error { return mount("..2", module) },
		} {
			expect.OK(t, change(wasmtest.Stamp(i+1)))
			w.takes(wasmtest.Stamp(i + 1))
			expect.Equal(t, runningVersion(t, w.Swappable, ""), i+1)
		}
		w.write(wasmtest.Stamp(0)) // a rollback
		w.takes(wasmtest.Stamp(0))
		w.write(wasmtest.Stamp(0)) // no change
		time.Sleep(time.Minute)
		wantSwaps(t, w.Swappable, 7, 1)
		description, _ := w.Describe()
		expect.Equal(t, description, "wasm file "+w.path)
		expect.Equal(t, len(expect.Must(filepath.Glob(filepath.Join(cache, "*", "*")))(t)), 1)

		expect.OK(t, w.Close(t.Context()))
		w.write(wasmtest.Stamp(9))
		time.Sleep(time.Minute)
		w.log.want(t)
	})
}

func TestABadFileChangesNothingAndIsLoggedOnce(t *testing.T) {
	t.Parallel()
	matcher, next := readFile(t, "testdata/status.wasm"), wasmtest.Stamp(2)
	synctest.Test(t, func(t *testing.T) {
		w := watch(t, wasmtest.Stamp(1), "")
		expect.Equal(t, runningVersion(t, w.Swappable, `""`), 1)
		bad := map[string][]byte{
			"it has 0 bytes":        {},
			"not a WebAssembly":     []byte("<html>404</html>"),
			"ends within a section": next[:len(next)-1],
			"zeros":                 slices.Concat(next[:len(next)-20], make([]byte, 100)), // allocated, and not yet filled
			"can't replace":         matcher,
			"in use":                wasmtest.PickyStamp(2, 2),
		}
		for says, content := range bad {
			w.write(content)
			w.refuses(says, "new_sha256="+sha(content))
			expect.Equal(t, runningVersion(t, w.Swappable, `""`), 1)
		}
		expect.OK(t, os.Truncate(w.path, 16<<20+1))
		w.refuses("MaxModuleBytes")
		expect.OK(t, errors.Join(os.Remove(w.path), os.Mkdir(w.path, 0o700)))
		w.refuses("regular file")
		expect.OK(t, os.Remove(w.path))

		for size := 0; size < len(next); size += 50 { // a slow writer isn't even logged
			w.write(next[:size])
			time.Sleep(500 * time.Millisecond)
		}
		w.write(next)
		w.takes(next)
		wantSwaps(t, w.Swappable, 1, int64(len(bad)+2))
	})
}

func TestARefusedFileIsTriedAgain(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w, next := watch(t, wasmtest.Stamp(1), ""), wasmtest.PickyStamp(2, 0)
		expect.Equal(t, runningVersion(t, w.Swappable, ""), 1)
		w.write(next)
		w.refuses("a call without arguments")
		for i := range 512 {
			expect.Must(w.Transform(t.Context(), transforms.Request{Args: fmt.Append(nil, i)}))(t)
		}
		time.Sleep(4 * time.Second)
		w.log.want(t, "replaced", sha(next))
	})
}

func TestASlowCallHoldsUpNoVersionAndOutlastsClose(t *testing.T) {
	t.Parallel()
	slow, quick := slowGuest(t), badGuest{}.assemble(t)
	synctest.Test(t, func(t *testing.T) {
		w, start := watch(t, slow, ""), time.Now()
		call := startSlowCall(t, w)
		w.log.want(t, "text=!")
		for _, next := range [][]byte{quick, slow} {
			w.write(next)
			w.takes(next)
		}
		expect.OK(t, errors.Join(w.Close(t.Context()), <-call))
		expect.Equal(t, time.Since(start), time.Hour)
	})
}

func TestWatchNeedsAWholeModuleAndNoPin(t *testing.T) {
	t.Parallel()
	path, module := filepath.Join(t.TempDir(), "module.wasm"), wasmtest.Stamp(1)
	_, err := wasm.Watch(t.Context(), path, wasm.Config{})
	expect.Is(t, err, os.ErrNotExist)
	ends := sectionEnds(module)
	expect.OK(t, os.WriteFile(path, module[:ends[len(ends)-2].offset], 0o600))
	_, err = wasm.Watch(t.Context(), path, wasm.Config{})
	expect.Says(t, err, "before its data section")
	_, err = wasm.Watch(t.Context(), path, wasm.Config{SHA256: sha(module)})
	expect.Says(t, err, "pins")
}
