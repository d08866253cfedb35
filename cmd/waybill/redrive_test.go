package main

import (
	"bufio"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

// deadLetters stores a letter for each "key,group,reason", and returns the start of a command for them.
func (s *shell) deadLetters(letters ...string) (dead, redrive string) {
	dead = testbed.Topic(s.T, s.broker, 1)
	for i, letter := range letters {
		f := strings.Split(letter, ",")
		header := fmt.Appendf(nil, `{"version":1,"topic":%q,"offset":%d,"group":%q,"reason":%q}`, s.topic, i, f[1], f[2])
		testbed.Put(s.T, s.broker, broker.Message{Topic: dead, Key: []byte(f[0]), Value: fmt.Append(nil, "v", i), Headers: []broker.Header{
			{Key: "h", Value: []byte{0xff}}, {Key: "waybill-dead-letter", Value: header},
		}})
	}
	return dead, "redrive --group $T --topic " + dead + " "
}

func TestRedriveSelects(t *testing.T) {
	s := newShell(t)
	dead, redrive := s.deadLetters("a,billing,no stock", "b,billing,timeout", "a,billing,timeout", "c,shipping,no stock", "d,billing,bad")
	testbed.PutValues(t, s.broker, dead, 0, "stray")
	for flags, want := range map[string]string{
		"--key a --key c":                        "v0 v2 v3",
		"--reason stock --failed-group shipping": "v3",
		"--since 1h --letter " + dead + "/0@1":   "v1",
		"--until 1h":                             "",
		"--since 2200-01-01T00:00:00Z":           "",
	} {
		s.expect(s.ok(redrive+"--dry-run --format jsonl "+flags), "value", want)
	}
	expect.Equal(t, strings.Count(s.exits(0, "5 selected (dry run)", redrive+"--dry-run"), dead+"/0@"), 5)
	expect.Equal(t, len(s.stored()), 0)

	s.expect(s.exits(1, "1 sent, 1 left for a later run, 3 not selected; foreign or damaged messages: 1", redrive+"--reason timeout"), "key", "b")
	s.exits(0, "1 discarded", redrive+"--discard --letter 0@4")
	s.exits(1, "no letter is waiting", redrive+"--letter 0@4")
	s.ok(redrive)
	expect.Equal(t, testbed.Values(s.stored()), []string{"v1", "v0", "v2", "v3"})
	s.expect(s.ok("consume --topic $T --group shipping --format jsonl"), "value", "v3")

	for _, flags := range []string{"--discard", "--reason=", "--since=", "--since 1h --until 2h", "--letter other/0@1", "--format jsonl"} {
		s.exits(2, "--", redrive+flags)
	}
}

func TestRedriveTakesAnEditedExport(t *testing.T) {
	s := newShell(t)
	_, redrive := s.deadLetters("a,billing,bad", "b,billing,bad")
	export := s.ok(redrive + "--dry-run --format jsonl --key b")
	for input, says := range map[string]string{
		"":              "it has no letter",
		`{"value":"x"}`: "line 1: the row has no waybill-letter header",
		export + export: "twice",
		strings.Replace(export, `"key":"b"`, `"key":"z"`, 1): `must keep "b"`,
	} {
		s.stdin = input
		s.exits(1, says, redrive+"--edited -")
	}
	s.file("fix.jsonl", "\ufeff"+strings.NewReplacer(`"v1"`, `"fixed"`, "\n", "\r\n").Replace(export))
	s.ok(redrive + "--edited fix.jsonl --all-groups")
	s.exits(1, "no selected letter", redrive+"--edited fix.jsonl")
	s.ok(redrive)
	expect.Equal(t, testbed.Values(s.stored()), []string{"fixed", "v0"})
	expect.Equal(t, s.stored()[0].Headers, []broker.Header{{Key: "h", Value: []byte{0xff}}})
}

func TestAnInterruptedRedriveRepeatsNothing(t *testing.T) {
	s := newShell(t)
	dead, redrive := s.deadLetters()
	values := testbed.Numbers(0, 1000)
	letters := testbed.Messages(dead, 0, values...)
	for i := range letters { // long reasons fill the pipe, so that the run can't finish early
		letters[i].Headers = []broker.Header{{Key: "waybill-dead-letter", Value: fmt.Appendf(nil, `{"version":1,"topic":%q,"reason":"%500d"}`, s.topic, i)}}
	}
	testbed.Put(t, s.broker, letters...)
	cmd := s.command(redrive)
	stdout := bufio.NewReader(expect.Must(cmd.StdoutPipe())(t))
	expect.OK(t, cmd.Start())
	expect.Must(stdout.ReadString('\n'))(t)
	expect.OK(t, cmd.Process.Signal(os.Interrupt))
	expect.Must(io.Copy(io.Discard, stdout))(t)
	_ = cmd.Wait() // it was interrupted
	s.ok(redrive)
	expect.Equal(t, testbed.Values(s.stored()), values)
}

func TestRedriveSendsWhateverItsTopicTakes(t *testing.T) {
	expect.Env(t, testbed.KafkaEnv)
	s := withProperties(t, "max.request.size=1048576")
	admin, roomy := testbed.Admin(t, s.url), testbed.Open(t, s.url+"?max_message_bytes=4000000")
	noise := make([]byte, 3<<20)
	rand.Read(noise)
	for _, flags := range []string{"", "--properties p", "--broker " + strings.Replace(s.url, "kafka", "kafkago", 1)} {
		dead, redrive := s.deadLetters()
		admin.LimitMessages(dead, 4_000_000)
		plain, large := testbed.Topic(t, s.broker, 1), testbed.Topic(t, s.broker, 1)
		admin.LimitMessages(large, 4_000_000)
		post := func(topic string, value []byte) {
			header := fmt.Appendf(nil, `{"version":1,"topic":%q,"group":"billing"}`, topic)
			testbed.Put(t, roomy, broker.Message{Topic: dead, Value: value, Headers: []broker.Header{{Key: "waybill-dead-letter", Value: header}}})
		}
		post(large, noise)
		post(plain, noise[:1_048_403])
		post(plain, slices.Repeat([]byte("its producer compressed it"), 100_000))
		post(plain, noise[:1_048_510]) // no room for a mark
		s.exits(1, "3 sent, 1 left", redrive+flags)
		expect.Equal(t, strings.Contains(s.stderr, "max.message.bytes") && strings.Contains(s.stderr, "--all-groups"), true)
		s.exits(0, "1 sent", redrive+flags+" --all-groups")
		expect.Equal(t, []int{len(testbed.ReadAll(t, roomy, large)), len(testbed.ReadAll(t, roomy, plain))}, []int{1, 3})
	}
}

func TestAGapStopsRedriveUntilItIsAccepted(t *testing.T) {
	s := withProperties(t, "")
	header := broker.Header{Key: "waybill-dead-letter", Value: fmt.Appendf(nil, `{"version":1,"topic":%q}`, testbed.Topic(t, s.broker, 1))}
	put := func(key string) {
		testbed.Put(t, s.broker, broker.Message{Topic: s.topic, Key: []byte(key), Headers: []broker.Header{header}})
	}
	const redrive = "redrive --topic $T --group $T "
	put("sent")
	s.expect(s.ok(redrive), "key", "sent") // its records take offsets 1 and 2
	put("gone")
	put("kept")
	s.deleteBefore(4)
	for _, flags := range []string{"", "--dry-run", ""} {
		expect.Equal(t, s.exits(1, "offsets 3 to 3 of "+s.topic+"/0", redrive+flags), "")
	}
	s.expect(s.exits(0, "first=3 last=3", redrive+"--accept-gap"), "key", "kept")
	s.expect(s.ok("lag --topic $T --group $T --format jsonl"), "lag,gone", "0,0")
}
