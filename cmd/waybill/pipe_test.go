package main

import (
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
	"github.com/waybill-go/waybill/test/wasmtest"
)

// pipeTo returns a new topic, and the start of a command that pipes the shell's topic into it.
func (s *shell) pipeTo() (topic, line string) {
	topic = testbed.Topic(s.T, s.broker, 1)
	return topic, "pipe --topic $T --group $T --to-topic " + topic
}

func (s *shell) valuesIn(topic string) string {
	return strings.Join(testbed.Values(testbed.ReadAll(s.T, s.broker, topic)), " ")
}

// stamps returns each message's value, with the version of the wasmtest.Stamp that it went through.
func (s *shell) stamps(topic string) string {
	var all []string
	for _, m := range testbed.ReadAll(s.T, s.broker, topic) {
		all = append(all, fmt.Sprintf("%s:%d", m.Value, wasmtest.StampOf(m.Headers)))
	}
	return strings.Join(all, " ")
}

func TestPipeCopiesEachMessageOnce(t *testing.T) {
	s := newShell(t)
	copies, pipe := s.pipeTo()
	delivery := "at-least-once"
	if strings.HasPrefix(s.url, "kafka://") {
		delivery = "exactly-once"
	}
	s.exits(0, "messages: 0 read, 0 skipped, 0 set aside; 0 sent, "+delivery, pipe)
	testbed.Put(t, s.broker,
		broker.Message{Topic: s.topic, Key: []byte{0xff}, Value: []byte("a"), Headers: []broker.Header{{Key: "h", Value: []byte{0xfe}}}},
		broker.Message{Topic: s.topic, Key: []byte("tombstone")})
	expect.Equal(t, s.exits(0, "2 read, 0 skipped, 0 set aside; 2 sent", pipe), "")
	s.put("later")
	s.exits(0, "1 read, 0 skipped, 0 set aside; 1 sent, at-least-once", pipe+" --at-least-once")

	originals, got := s.stored(), testbed.ReadAll(t, s.broker, copies)
	expect.Equal(t, len(got), len(originals))
	for i, m := range originals {
		expect.Equal(t, []any{got[i].Key, got[i].Value, got[i].Headers}, []any{m.Key, m.Value, m.Headers})
	}
}

func TestPipeFiltersIntoAnotherBroker(t *testing.T) {
	s, other := newShell(t), testbed.Embedded(t).URL()
	s.put(`<Order No="1" Status="PAID"/>`, `<Order No="2" Status="PAID"/>`, `<Order No="3" Status="OPEN"/>`)
	s.file("status.wasm", string(expect.Must(os.ReadFile("../../wasm/testdata/status.wasm"))(t)))
	s.file("stamp.wasm", string(wasmtest.Stamp(1)))
	pipe := "pipe --topic $T --to-topic paid --xpath /Order/@No>1 --wasm status.wasm --to " + other

	s.exits(1, "--create makes it", pipe+` --group $T --args "PAID"`)
	s.exits(0, "3 read, 2 skipped, 0 set aside; 1 sent, at-least-once", pipe+` --group $T --args "PAID" --create --partitions 1`)
	s.exits(0, "1 sent", pipe+` --group $T-2 --wasm-args "OPEN" --transform stamp.wasm`)
	s.broker = testbed.Open(t, other)
	expect.Equal(t, s.stamps("paid"), `<Order No="2" Status="PAID"/>:-1 <Order No="3" Status="OPEN"/>:1`)
}

func TestAFailureStopsThePipeOrIsSetAside(t *testing.T) {
	s := newShell(t)
	out, pipe := s.pipeTo()
	dead, other := testbed.Topic(t, s.broker, 1), testbed.Topic(t, s.broker, 1)
	s.file("stamp.wasm", string(wasmtest.Stamp(1)))
	pipe += " --transform stamp.wasm"
	s.put("first", "bad", "last")

	s.exits(1, "--dead-letter-topic", pipe)
	expect.Equal(t, s.valuesIn(out), "first")
	s.exits(0, "2 read, 0 skipped, 1 set aside; 1 sent", pipe+" --dead-letter-topic "+dead)
	expect.Equal(t, s.stamps(out), "first:1 last:1")
	letter := expect.Must(consumer.ParseDeadLetter(testbed.ReadAll(t, s.broker, dead)[0]))(t)
	expect.Equal(t, string(letter.Original.Value), "bad")

	s.put("routed")
	pipe += ` --args "` + other + `"`
	s.exits(1, "--allow-topic", pipe)
	s.ok(pipe + " --allow-topic " + other)
	expect.Equal(t, s.valuesIn(other), "routed")
}

func TestAFollowingPipeTakesEachGoodVersionOfItsModule(t *testing.T) {
	s := newShell(t)
	out, pipe := s.pipeTo()
	s.file("stamp.wasm", string(wasmtest.Stamp(1)))
	cmd, log := s.command(pipe+" --transform stamp.wasm --watch --follow"), expect.Must(os.Create(filepath.Join(s.dir, "log")))(t)
	defer log.Close()
	cmd.Stderr = log
	expect.OK(t, cmd.Start())
	logs := func(text string) {
		expect.Eventually(t, "the log to say "+text, func() bool { return strings.Contains(s.read("log"), text) })
	}
	pipes := func(value string) {
		s.put(value)
		expect.Eventually(t, value, func() bool { return strings.HasSuffix(s.valuesIn(out), value) })
	}

	pipes("first")
	s.file("stamp.wasm", string(wasmtest.Stamp(2)[:100]))
	logs("cut short")
	pipes("second")
	s.file("stamp.wasm", string(wasmtest.Stamp(2)))
	logs("replaced")
	pipes("third")
	expect.OK(t, cmd.Process.Signal(syscall.SIGTERM))
	expect.OK(t, cmd.Wait())
	logs("3 read, 0 skipped, 0 set aside; 3 sent")
	expect.Equal(t, s.stamps(out), "first:1 second:1 third:2")
}

func TestAHangUpEndsAPipeCleanly(t *testing.T) {
	s := newShell(t)
	out, pipe := s.pipeTo()
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP) // or under nohup the command would ignore it too
	defer signal.Stop(hangUps)
	cmd := s.command(pipe + " --follow")
	expect.OK(t, cmd.Start())
	s.put("a")
	expect.Eventually(t, "the copy", func() bool { return s.valuesIn(out) == "a" })
	expect.OK(t, cmd.Process.Signal(syscall.SIGHUP))
	expect.OK(t, cmd.Wait())
}

func TestAPipeWithoutPartitionsSaysWhatItWaitsFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, partitions := range [][]broker.Partition{nil, {{Topic: "orders"}}} {
			var log strings.Builder
			explainWait(newLogger(&log, false), func() broker.Health { return broker.Health{Partitions: partitions} })
			time.Sleep(time.Minute)
			synctest.Wait()
			expect.Equal(t, strings.Contains(log.String(), "waiting for the group"), partitions == nil)
		}
	})
}

func TestAPipeCountsTheMalformedThatItSkips(t *testing.T) {
	s := newShell(t)
	_, pipe := s.pipeTo()
	s.put("<a/>", "<b/>", "<a", `{"a":1}`, `{"a":2}`, `{"a":3}`)
	s.exits(0, "malformed=4", pipe+" --xpath /a")
	s.put(`{"a":1}`, `{"a":2}`, `{"a":`)
	s.exits(0, "malformed=1", pipe+" --json-path a=1")
}

func TestAPipeLeavesOutNoMessageUnasked(t *testing.T) {
	s := withProperties(t, "auto.offset.reset=latest")
	out, pipe := s.pipeTo()
	pipe += " --properties p"
	s.put("a")
	s.exits(0, "1 sent, exactly-once", pipe)
	s.put("deleted", "c")
	s.deleteBefore(2)
	s.exits(1, "--accept-gap", pipe)

	end := testbed.OpenTransaction(t, s.url, s.topic, "held")
	s.exits(0, "held back", pipe+" --accept-gap")
	end(true)
	expect.Equal(t, s.valuesIn(out), "a c")
}

func TestPipeRefusesWhatCannotBeMeant(t *testing.T) {
	s := newShell(t)
	s.file("stamp.wasm", string(wasmtest.PickyStamp(1, 2)))
	const pipe = "pipe --topic $T --group $T --to-topic $T "
	for line, says := range map[string]string{
		"pipe --topic $T --to-topic t":           "--group",
		"pipe --topic $T --group g":              "--to-topic",
		pipe + "--to orders":                     "--to takes a broker's URL",
		pipe + "--transform=":                    "--transform is empty",
		pipe + "--key=":                          "--key is empty",
		pipe + "--key a --key b":                 "--key is given twice",
		pipe + "--to-topic b":                    "--to-topic is given twice",
		pipe + "--transform a --transform=b":     "--transform is given twice",
		"await --topic $T --key a --key b":       "--key is given twice",
		"await --topic $T --wasm a --wasm b":     "--wasm is given twice",
		"await --timeout 1s --timeout 2s":        "say what to wait for",
		pipe + "--allow-topic a --allow-topic b": "need --transform",
		pipe + "--watch":                         "need --transform",
		pipe + "--wasm m --transform t --args 1": "--wasm-args",
		pipe + "--wasm m --wasm-args Y1":         "not JSON",
	} {
		s.exits(2, says, line)
	}
	for line, says := range map[string]string{
		pipe:                       "both read and written",
		pipe + "--wasm stamp.wasm": "is a transform",
		pipe + `--transform stamp.wasm --args ""`:        "not for this version",
		"pipe --topic $T-no --group $T --to-topic $T":    "no such topic",
		"pipe --pattern $T-.+ --group $T --to-topic $T":  "none matches",
		pipe + "--to nats://shop:hunter2@127.0.0.1":      "nats",
		pipe + "--to=kafka://shop:hunter2@127.0.0.1?a=1": `"a"`,
	} {
		s.exits(1, says, line)
		expect.Equal(t, strings.Contains(s.stderr, "hunter2"), false)
	}
	s.exits(1, "both read and written", "pipe --pattern $T.* --group $T --to-topic $T-new --create")
	s.exits(1, "no such topic", "pipe --topic $T --group $T --to-topic $T-new")
}
