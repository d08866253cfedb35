// This guest panics where the kit can't recover.
package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/waybill-go/waybill/wasm/guest"
)

func init() { guest.Register(judge) }

func main() {}

func judge(m *guest.Message, _ any) (guest.Verdict, error) {
	switch string(m.Key) {
	case "goroutine":
		fmt.Fprintln(os.Stderr, strings.Repeat("x", 300))
		done := make(chan string)
		go pad(done)
		<-done
	case "deadlock":
		select {}
	case "survive":
		fmt.Fprintln(os.Stderr, "panic: not\nreally")
	}
	return guest.Verdict{Match: string(m.Key) == "match"}, nil
}

func pad(done chan<- string) { done <- strings.Repeat(" ", cap(done)-1) }
