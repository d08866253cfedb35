package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/test/expect"
)

func TestFilesFromOtherPrograms(t *testing.T) {
	s := newShell(t)
	s.file("gb.xml", "<?xml version='1.0' encoding='GB2312'?><Order No='\xB6\xA9\xB5\xA5-17'/>")
	s.file("dtd.xml", `<!DOCTYPE Order SYSTEM "order.dtd"><Order No="Y-17"><Title>Caf&eacute;</Title></Order>`)
	s.expect(s.ok("send --topic $T --key-xpath /Order/@No gb.xml dtd.xml"), "key", "订单-17 Y-17")
	s.exits(1, `external DTD "order.dtd"`, "send --topic $T --key-xpath /Order/Title dtd.xml")
	s.exits(1, `external DTD "order.dtd"`, "send --topic $T --json dtd.xml")
	s.expect(s.ok("await --topic $T --xpath /Order/@No='订单-17'"), "offset", "0")
	s.exits(1, `external DTD "order.dtd"`, "await --topic $T --xpath /Order/Title='Caf'")

	s.file("rows.json", "[\n"+`{"key":"a","value":1},`+"\n"+`{"key":"b","value":2,"headers":{"source":"shop"}}`+"\n]")
	s.expect(s.ok("send --topic $T --format jsonl rows.json"), "key,line", "a,2 b,3")
	expect.Equal(t, s.stored()[3].Headers, []broker.Header{{Key: "source", Value: []byte("shop")}})

	s.file("done.csv", "sep=;\rDone today\rtopic;partition;offset\r"+s.topic+";0;2\r")
	s.expect(s.ok("commit --group $T done.csv"), "committed", "3")
}

func TestAFileThatIsTooLargeLeavesTheOthersUnsent(t *testing.T) {
	s := newShell(t)
	s.file("small", "a")
	s.file("large", "")
	expect.OK(t, os.Truncate(filepath.Join(s.dir, "large"), maxFileSize+1))
	s.exits(1, "large: larger than 64 MiB", "send --topic $T small large")
	expect.Equal(t, len(s.stored()), 0)
}
