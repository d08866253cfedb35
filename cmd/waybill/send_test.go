package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

func TestSendFilesAndLines(t *testing.T) {
	s := newShell(t)
	s.topic = testbed.Name()
	s.file("a,1.xml", order("007"))
	s.exits(1, "--create", "send --topic $T a,1.xml")

	s.stdin = `<Order xmlns="urn:o"/>`
	out := s.ok("send --topic $T --create --partitions 3 --partition 2 --key-xpath /Order/@No --header a=1,2 --header a==  a,1.xml -")
	s.expect(out, "topic,partition,key,file", s.topic+",2,007,a,1.xml "+s.topic+",2,null,-")
	expect.Equal(t, s.stored()[0].Headers, []broker.Header{{Key: "a", Value: []byte("1,2")}, {Key: "a", Value: []byte("=")}})

	s.file("lines", "\xff\xfe"+strings.Join(strings.Split("{\"id\":1}\r\n\r\n{\"id\":2}", ""), "\x00")+"\x00")
	s.expect(s.ok("send --topic $T --partition 2 --lines --key-json-path id lines"), "key,line", "1,1 2,3")
	expect.Equal(t, testbed.Values(s.stored())[2:], []string{`{"id":1}`, `{"id":2}`})
}

func TestAsyncReceiptsFollowTheInput(t *testing.T) {
	s := newShell(t)
	s.topic = testbed.Topic(t, s.broker, 6)
	numbers := testbed.Numbers(0, 3000)
	for _, no := range numbers {
		s.stdin += order(no) + "\n"
	}
	s.expect(s.ok("send --topic $T --async --lines --key-xpath /Order/@No -"), "key", strings.Join(numbers, " "))
	expect.Equal(t, len(s.stored()), 3000)
}

func TestSendStopsAtBadInputAndReportsWhatWasSent(t *testing.T) {
	s := newShell(t)
	s.file("good", order("1"))
	s.file("bad", "<Order>\n<\x1b></Order>")
	s.exits(1, "missing", "send --topic $T good missing")
	for _, mode := range []string{"", "--async"} {
		s.expect(s.exits(1, "bad: send to", "send --topic $T --key-xpath /Order/@No good bad good "+mode), "file", "good")
	}
	expect.Equal(t, len(s.stored()), 2)

	s.expect(s.exits(1, "what follows good was not sent", "send --topic $T --partition 7 good good"), "", "")
}

func TestAsyncSendsNothingAfterALineThatIsTooLarge(t *testing.T) {
	s := newShell(t)
	s.file("lines", "a\n"+strings.Repeat("x", 65<<20)+"\n"+strings.Repeat("b\n", 100))
	s.expect(s.exits(1, "line 2: send to", "send --topic $T --key k --async --lines lines"), "line", "1")
	expect.Equal(t, testbed.Values(s.stored()), []string{"a"})
}

func TestAsyncStoresNothingOfAKeyPastALineThatTheServerRefuses(t *testing.T) {
	s := newShell(t)
	url := testbed.KafkaURL(t)
	b := testbed.Open(t, url)
	s.topic = testbed.Topic(t, b, 1)
	testbed.Admin(t, url).LimitMessages(s.topic, 10_000)
	s.file("lines", "a\n"+strings.Repeat("x", 20_000)+"\n"+strings.Repeat("b\n", 100_000))
	s.expect(s.exits(1, "line 2: not stored", "send --broker "+url+" --topic $T --key k --async --lines lines"), "line", "1")
	expect.Equal(t, testbed.Values(testbed.ReadAll(t, b, s.topic)), []string{"a"})
}

func TestCreateHoldsForEmptyInput(t *testing.T) {
	s := newShell(t)
	s.topic = testbed.Name()
	s.ok("send --topic $T --create --partitions 2 --lines -")
	expect.Equal(t, len(expect.Must(s.broker.Bounds(expect.Context(t), s.topic))(t)), 2)
}

func TestARowKeepsItsPartitionUnlessAHashIsGiven(t *testing.T) {
	s := newShell(t)
	s.topic = testbed.Topic(t, s.broker, 2)
	home := broker.CRC32.Partition([]byte("k"), 2)
	s.file("rows", fmt.Sprintf(`{"key":"k","value":"v","partition":%d}`, 1-home))
	s.expect(s.ok("send --topic $T --format jsonl rows"), "partition", fmt.Sprint(1-home))
	s.expect(s.ok("send --topic $T --format jsonl --hash crc32 rows"), "partition", fmt.Sprint(home))
}

func TestAnOpenPipeGetsItsReceiptsAndYieldsToAnInterrupt(t *testing.T) {
	for _, file := range []string{"-", "/dev/stdin"} {
		t.Run(file, func(t *testing.T) {
			s := newShell(t)
			send := s.command("send --topic $T --async --lines", file)
			send.Stdin = nil
			in, out := expect.Must(send.StdinPipe())(t), bufio.NewReader(expect.Must(send.StdoutPipe())(t))
			expect.OK(t, send.Start())
			for i, text := range []string{"a\n", "b\nhalf a li"} {
				expect.Must(io.WriteString(in, text))(t)
				s.expect(expect.Must(out.ReadString('\n'))(t), "line", fmt.Sprint(i+1))
			}
			expect.OK(t, send.Process.Signal(os.Interrupt))
			expect.Says(t, send.Wait(), "exit status 1")
			expect.Equal(t, testbed.Values(s.stored()), []string{"a", "b"})
		})
	}
}

func TestConnectingWaitsOnlyForAServerThatIsNotUpYet(t *testing.T) {
	answers := []error{broker.ErrUnavailable, broker.ErrAuth, nil}
	_, err := dialer(func(context.Context) (_ broker.Broker, err error) {
		err, answers = answers[0], answers[1:]
		return nil, err
	}).retryBriefly(t.Context())
	expect.Is(t, err, broker.ErrAuth)
}

func TestSendTransactionalIsAllOrNone(t *testing.T) {
	t.Parallel()
	s := shellOn(t, testbed.KafkaURL(t))
	s.file("good", order("1"))
	s.file("bad", "<Order>")
	s.expect(s.exits(1, "nothing is stored", "send --topic $T --transactional --json good bad"), "", "")
	s.expect(s.ok("send --topic $T --transactional --json --key-xpath /Order/@No good good"), "key", "1 1")
	expect.Eventually(t, "the commit shows", func() bool { return len(s.stored()) >= 2 })
	converted := strings.TrimSpace(s.ok("convert good"))
	expect.Equal(t, testbed.Values(s.stored()), []string{converted, converted})
}

func TestPropertiesAndServices(t *testing.T) {
	t.Parallel()
	s := shellOn(t, testbed.KafkaURL(t))
	address := strings.TrimPrefix(s.url, "kafka://")
	s.url = "unused://host"
	s.file("a.xml", order("7"))
	s.file("k.properties", "kafka.cgrp.east.producer.bootstrap.servers="+address+"\nkafka.cgrp.east.consumer.bootstrap.servers="+address+
		"\nkafka.cgrp.east.consumer.group.id="+testbed.Name()+"\nkafka.cgrp.safe.producer.bootstrap.servers="+address+
		"\nkafka.cgrp.safe.producer.security.protocol=SASL_SSL\nkafka.cgrp.safe.producer.sasl.mechanism=PLAIN"+
		"\nkafka.cgrp.safe.producer.sasl.username=u\nkafka.cgrp.safe.producer.sasl.password=hunter2\n")
	s.file("s.yaml", "properties: k.properties\nsenders:\n  Created:\n    topic: "+s.topic+"\n    config_group: east\n    key_xpath: /Order/@No\n")

	s.expect(s.ok("send --services s.yaml --service Created a.xml"), "key", "7")
	s.expect(s.ok("send --properties k.properties --config-group east --topic $T --key 0001 a.xml"), "key", "0001")
	consume := "consume --properties k.properties --config-group east --topic $T --format jsonl --timeout 0"
	s.expect(s.ok(consume), "key", "7 0001")
	s.exits(1, "west", "send --properties k.properties --config-group west --topic $T a.xml")

	for line, want := range map[string]string{
		"config --properties k.properties --config-group safe":               "k.properties:8",
		"config --broker kafka://h?auth=hunter2&token_file=hunter2":          "token_file",
		"config --services s.yaml":                                           "Created",
		"config --services s.yaml --service Created":                         "s.yaml:6",
		"config --broker kafka://u:hunter2@h?sasl=plain&sasl.passwd=hunter2": "--broker",
	} {
		if out := s.ok(line); !strings.Contains(out, want) || strings.Contains(out, "hunter2") {
			t.Errorf("%s: want %s and no secret in\n%s", line, want, out)
		}
	}
}

func TestKey(t *testing.T) {
	t.Parallel()
	s := &shell{T: t, dir: t.TempDir(), stdin: `<a:O xmlns:a="urn:o"> &lt;Müller> </a:O>`}
	s.file("none", "<O/>")
	s.file("bad", "<O>")
	expect.Equal(t, s.exits(1, "bad: ", "key --xpath /o:O --ns o=urn:o - none bad"), "\"<Müller>\"\nnull\n")
}

func TestWrongUsageExitsWith2(t *testing.T) {
	t.Parallel()
	s := &shell{T: t, dir: t.TempDir(), url: "unused://host"}
	for line, says := range map[string]string{
		"":                                       "expected one of",
		"send f":                                 "--topic",
		"send --topic t --key a --key-xpath b f": "--key-xpath",
		"send --topic t --key-xpath /a[ f":       "/a[",
		"send --topic t --header novalue f":      "no =",
		"send --topic t --partitions 3 f":        "--create",
		"send --topic t - -":                     "only once",
		"await --topic t":                        "what to wait for",
		"await --wasm m":                         "--topic or --pattern",
		"await --topic t --pattern p --wasm m":   "--pattern",
		"await --topic t --wasm m --args Y1":     "not JSON",
		"await --topic t --json-path $.id=1":     "write id",
		"await --topic t --key k --reset now":    "--reset",
		"consume --topic t --from 01/02/2026":    "2026-03-01T12:00:00Z",
		"await --topic t --json-path id!=Y1":     "equality",
		"lag --topic t":                          "--group",
		"key --config-group a --xpath a f":       "--properties",
	} {
		expect.Equal(t, s.exits(2, says, line), "")
	}
	s.exits(1, "unknown scheme", "await --topic t --key k")
}

func TestDevKeepsItsDataThroughAKill(t *testing.T) {
	t.Parallel()
	s := &shell{T: t, dir: t.TempDir(), topic: "orders"}
	for run, signal := range []os.Signal{os.Kill, os.Interrupt} {
		dev := s.command("dev --listen 127.0.0.1:0 --data data")
		out := bufio.NewReader(expect.Must(dev.StdoutPipe())(t))
		expect.OK(t, dev.Start())
		s.url = strings.TrimSpace(expect.Must(out.ReadString('\n'))(t))

		s.stdin = "a\nb\n"
		s.ok("send --topic $T --create --lines -")
		s.expect(s.ok("consume --topic $T --group g --max 1 --format jsonl"), "offset,value", []string{"0,a", "1,b"}[run])
		expect.OK(t, dev.Process.Signal(signal))
		expect.Equal(t, dev.Wait() == nil, signal == os.Interrupt)
	}
	s.exits(1, "connect to", "consume --topic $T")
}
