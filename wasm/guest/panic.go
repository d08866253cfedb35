package guest

import (
	"fmt"
	"path"
	"runtime"
	"runtime/debug"
	"strings"
)

const kitPackage = "github.com/waybill-go/waybill/wasm/guest"

// describePanic returns one short line about a panic. Call it while the panic is being recovered.
func describePanic(value any) []byte {
	// The host cuts long text, which must not cost the reader the place.
	text := fmt.Appendf(nil, "panic: %.400s", strings.TrimPrefix(fmt.Sprint(value), "runtime error: "))
	if frame, ok := ownFrame(); ok {
		text = fmt.Appendf(text, ", in %s (%s:%d)", path.Base(frame.Function), path.Base(frame.File), frame.Line)
	}
	return text
}

// ownFrame returns the innermost call in the guest's own module, not in a library or the kit.
func ownFrame() (runtime.Frame, bool) {
	own := []string{"main."}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Path != "" {
		own = append(own, info.Main.Path+".", info.Main.Path+"/")
	}
	callers := make([]uintptr, 128)
	frames := runtime.CallersFrames(callers[:runtime.Callers(0, callers)])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		for _, prefix := range own {
			if strings.HasPrefix(frame.Function, prefix) && !strings.HasPrefix(frame.Function, kitPackage+".") {
				return frame, true
			}
		}
	}
	return runtime.Frame{}, false
}
