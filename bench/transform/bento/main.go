// Command bento runs the stream that its argument describes in YAML, until its input closes.
// It is a module of its own, so that Bento keeps the versions of franz-go and wazero that it pins.
package main

import (
	"context"
	"io"
	"log"
	"os"
	"time"

	_ "github.com/warpstreamlabs/bento/public/components/kafka"
	_ "github.com/warpstreamlabs/bento/public/components/pure"
	_ "github.com/warpstreamlabs/bento/public/components/wasm"
	"github.com/warpstreamlabs/bento/public/service"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: bento YAML")
	}
	builder := service.NewStreamBuilder()
	if err := builder.SetYAML(os.Args[1]); err != nil {
		log.Fatal(err)
	}
	stream, err := builder.Build()
	if err != nil {
		log.Fatal(err)
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // any end of the input is the sign to stop
		if err := stream.StopWithin(time.Minute); err != nil {
			log.Fatal(err)
		}
	}()
	if err := stream.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
}
