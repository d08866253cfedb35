package main

import (
	"fmt"

	"github.com/waybill-go/waybill/cmd/waybill/internal/scaffold"
	"github.com/waybill-go/waybill/wasm"
)

// projectFlags are those of "matcher new" and "transform new".
type projectFlags struct {
	Lang string `enum:"go,rust" default:"go" placeholder:"go|rust" help:"The language. Default: go."`
	Dir  string `arg:"" help:"A new or empty folder."`
}

func (f projectFlags) write(a *app, kind wasm.Kind) error {
	if err := scaffold.New(f.Dir, kind, f.Lang); err != nil {
		return err
	}
	fmt.Fprintf(a.stderr, "Wrote %s. There, make builds %s.wasm, and make test runs its tests.\n", printable(f.Dir), kind)
	return nil
}
