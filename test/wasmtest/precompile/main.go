// Command precompile compiles a module into a cache folder, for wasmtest.Precompile.
//
//	precompile MODULE CACHE
package main

import (
	"context"
	"log"
	"os"
	"time"

	"github.com/waybill-go/waybill/wasm"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: precompile MODULE CACHE")
	}
	if _, err := wasm.LoadFile(context.Background(), os.Args[1], wasm.Config{CacheDir: os.Args[2], Timeout: time.Minute}); err != nil {
		log.Fatal(err)
	}
}
