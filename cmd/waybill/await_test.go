package main

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
	"github.com/waybill-go/waybill/test/wasmtest"
)

func TestAwaitWithAModule(t *testing.T) {
	s := newShell(t)
	module := wasmtest.Precompile(t, wasmtest.Build(t, "testdata/prefix"), filepath.Join(s.dir, "cache", "waybill"))
	await := "await --topic $T --group $T --wasm " + module + ` --args "m"`
	s.put("x", "m1", "m\xff", "loop", "m3")
	s.expect(s.ok(await), "topic,partition,offset,key,headers,value,payload", s.topic+",0,1,null,[],m1,1")
	s.expect(s.ok(await), "offset,value,value_base64,payload,payload_base64", "2,,bf8=,,/w==")

	// A matcher that never returns is an error that names its message, until that is skipped.
	s.exits(1, s.topic+"/0@3", await)
	s.expect(s.exits(0, "Timeout", await+" --skip-errors"), "payload", "3")
	expect.Equal(t, s.exits(3, "no match in 3s", await+" --timeout 3s"), "")

	// Here, because this shell has the module compiled.
	s.file("yes", "m9")
	s.file("no", "x")
	s.file("fails", "fail")
	out := s.ok("matcher test --wasm " + module + ` --args "m" --key k --header a=b yes no fails`)
	s.expect(out, "verdict,payload,error,fields", "match,9,null,{} no-match,null,null,{} error,null,key k, header b,{}")
	out = s.exits(1, "absent", "matcher test --wasm "+module+` --args "m" no absent yes`)
	s.expect(out, "file,verdict", "no,no-match absent,error yes,match")
}

func TestAwaitWithBuiltInFilters(t *testing.T) {
	s := newShell(t)
	s.put("<", `{"l":[{"s":"a=b","n":1}]}`, `{"l":[{"s":"a=b","n":2}]}`, order("1"), order("2"))
	testbed.Put(t, s.broker, broker.Message{Topic: s.topic, Value: []byte(order("2")), Headers: []broker.Header{{Key: "h", Value: []byte("v")}}})
	for flags, offset := range map[string]string{
		`--json-path l.#(s=="a=b").n=2`:     "2",
		"--xpath /Order/@No=2":              "4",
		"--xpath /Order/@No=2 --header h=v": "5",
	} {
		s.expect(s.ok("await --pattern $T "+flags), "offset,payload", offset+",null")
	}
	s.exits(3, "", "await --topic $T --reset latest --header h=v --timeout 3s")
	s.exits(3, "no such topic", "await --topic missing$T --key k --timeout 3s")
}

func TestAwaitKeepsTheConfigGroupsPollTimeoutUnlessGivenOne(t *testing.T) {
	for flag, want := range map[time.Duration]time.Duration{0: 200 * time.Millisecond, time.Second: time.Second} {
		cfg, cmd := consumer.Config{PollTimeout: 200 * time.Millisecond}, awaitCmd{sourceFlags: sourceFlags{Pattern: "t"}, PollTimeout: flag}
		expect.OK(t, cmd.configure(&cfg))
		expect.Equal(t, cfg.PollTimeout, want)
	}
}

func TestAMatchThatCannotBePrintedIsNotCommitted(t *testing.T) {
	s := newShell(t)
	s.put(order("1"))
	for _, line := range []string{"await --topic $T --group $T --xpath /Order", "consume --topic $T --group $T"} {
		expect.Equal(t, s.exitCodeAtClosedPipe(line), 1)
	}
	s.expect(s.ok("await --topic $T --group $T --xpath /Order"), "offset", "0")
}

func TestAShortTimeoutStillReadsTheBacklog(t *testing.T) {
	s := newShell(t)
	s.put(append(testbed.Numbers(0, 5000), order("1"))...)
	s.expect(s.ok("await --topic $T --group $T --xpath /Order --timeout 1ms"), "offset", "5000")
}

func TestAwaitStopsAtXMLThatItCannotRead(t *testing.T) {
	s := newShell(t)
	s.put("not XML", `<!DOCTYPE Order [<!ENTITY no "1">]><Order No="&no;"/>`, order("1"))
	const await = "await --topic $T --xpath /Order/@No=1"
	s.exits(1, "@1: refused XML", await)
	s.expect(s.ok(await+" --skip-errors"), "offset", "2")
}
