package wasm

import (
	"embed"
	"io/fs"
)

//go:embed guest/*.go rust/Cargo.toml rust/src
var kits embed.FS

// Kits returns the source of the guest kits that go with this host, in the
// directories guest (Go) and rust. The command copies one into each new project.
func Kits() fs.FS { return kits }
