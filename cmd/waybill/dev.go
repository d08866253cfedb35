package main

import (
	"fmt"

	"github.com/waybill-go/waybill/kafka/embedded"
)

// devCmd is "waybill dev". It runs the embedded Kafka broker.
type devCmd struct {
	Listen string `default:"127.0.0.1:9092" placeholder:"ADDR" help:"The address. Port 0 picks a free one. Default: ${default}."`
	Data   string `placeholder:"DIR" help:"Keep messages and offsets in this folder. Default: in memory."`
}

// Run prints the broker's URL once it takes connections, and serves until interrupted.
func (c *devCmd) Run(a *app) error {
	server, err := embedded.Start(embedded.Config{Listen: c.Listen, DataDir: c.Data})
	if err != nil {
		return err
	}
	defer server.Close()
	fmt.Fprintf(a.stderr, "Listening on %s. Stop with Ctrl-C.\n", server.Addr())
	if _, err := fmt.Fprintln(a.stdout, server.URL()); err != nil {
		return err
	}
	<-a.ctx.Done()
	return nil
}
