package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

func TestConsumeCommitsWhatItWrote(t *testing.T) {
	s := newShell(t)
	s.put(testbed.Numbers(0, maxBatchMessages+20)...)
	consume := "consume --topic $T --format jsonl --timeout 0 "
	s.expect(s.ok(consume), "value", strings.Join(testbed.Numbers(0, 10), " "))
	s.expect(s.ok(consume+"--group $T --max 2 --commit none"), "value", "0 1")
	s.expect(s.ok(consume+"--group $T --max 2"), "value", "0 1")
	expect.Equal(t, strings.Count(s.ok(consume+"--group $T --max 20005"), "\n"), maxBatchMessages+5)
	s.expect(s.exits(0, "neither joined nor moved", consume+"--group $T --from 3 --max 1"), "value", "3")
	s.expect(s.ok(consume+"--last 1 --partition 0"), "value", "20019")
	s.expect(s.ok(consume+"--from "+time.Now().Add(time.Hour).Format(time.RFC3339)), "value", "")
	s.expect(s.ok("lag --group $T --format jsonl"), "topic,partition,committed,end,lag", s.topic+",0,20007,20020,13")
	s.exits(1, "no such topic", "consume --topic missing$T")
	s.exits(1, "none matches", "consume --timeout 0 --pattern missing$T.*")
}

// failing is a broker that dies or meets a gap after its first fetch with messages, or that goes on answering and delivers nothing.
type failing struct {
	broker.Wrapper
	with error
}

type failingReader struct {
	broker.ReaderWrapper
	with   error
	served *broker.Lease
}

func (f failing) Subscribe(ctx context.Context, sub broker.Subscription) (broker.Reader, error) {
	reader, err := f.Broker.Subscribe(ctx, sub)
	return &failingReader{ReaderWrapper: broker.ReaderWrapper{Reader: reader}, with: f.with}, err
}

func (r *failingReader) Fetch(ctx context.Context, limit time.Duration) (broker.Fetched, error) {
	if r.served != nil {
		time.Sleep(limit) // as a real fetch waits for messages
		fetched := broker.Fetched{Assigned: true}
		if errors.Is(r.with, broker.ErrGap) {
			fetched.Gaps = []broker.Gap{{Lease: r.served, From: 1, To: 2}}
		}
		return fetched, r.with
	}
	fetched, err := r.Reader.Fetch(ctx, limit)
	if len(fetched.Chunks) > 0 {
		r.served = fetched.Chunks[0].Lease
		fetched.Chunks[0].Messages, fetched.Chunks[0].Next = fetched.Chunks[0].Messages[:1], 1
	}
	return fetched, err
}

func TestAnExportThatIsCutShortFails(t *testing.T) {
	t.Parallel()
	for with, code := range map[error]int{broker.ErrUnavailable: exitError, broker.ErrGap: exitError, nil: exitTimedOut} {
		t.Run(fmt.Sprint(with), func(t *testing.T) {
			s := newShell(t)
			s.put("a", "b")
			var rows []broker.Message
			e := &consumeRun{app: &app{ctx: expect.Context(t)}, cmd: &consumeCmd{}, remaining: 10}
			e.write = func(messages []broker.Message) error { rows = append(rows, messages...); return nil }
			err := e.withConsumer(failing{broker.Wrapper{Broker: s.broker}, with}, consumer.Config{Topics: []string{s.topic}}, e.run)
			expect.Equal(t, []any{testbed.Values(rows), err != nil, exitCode(err)}, []any{[]string{"a"}, true, code})
		})
	}
}

func TestAClosedOutputCommitsNothing(t *testing.T) {
	s := newShell(t)
	s.put("a")
	for line, code := range map[string]int{"consume --topic $T": 0, "consume --topic $T --group $T": exitError} {
		read, write, err := os.Pipe()
		expect.OK(t, errors.Join(err, read.Close()))
		cmd := s.command(line)
		cmd.Stdout = write
		_ = cmd.Run() // the exit code tells
		expect.OK(t, write.Close())
		expect.Equal(t, cmd.ProcessState.ExitCode(), code)
	}
	s.expect(s.ok("lag --group $T --topic $T --format jsonl"), "lag", "1")
}

func TestAManualRunIsCommittedFromItsFile(t *testing.T) {
	s := newShell(t)
	s.put("=a", "b\nc", "d", "e", "f", "g", "h")
	consume := "consume --topic $T --group $T --commit manual --max 2 "
	s.ok(consume + "--out rows.csv")
	s.ok(consume + "--out rows.csv")
	expect.Equal(t, []int{strings.Count(s.read("rows.csv"), "topic,"), strings.Count(s.read("rows.csv"), `"'=a"`)}, []int{1, 1})
	s.expect(s.ok("commit --group $T rows.csv"), "committed", "2")
	s.ok(consume + "--out rows")
	s.expect(s.ok("commit --group $T rows"), "committed", "4")
	s.stdin = s.ok(consume)
	s.expect(s.ok("commit --group $T -"), "committed", "6")
	s.expect(s.ok("commit --group $T rows.csv"), "committed", "6")

	follow := s.command("consume --topic $T --group $T --follow --format jsonl")
	out := bufio.NewReader(expect.Must(follow.StdoutPipe())(t))
	expect.OK(t, follow.Start())
	s.expect(expect.Must(out.ReadString('\n'))(t), "value", "h")
	if s.broker.Caps().Balanced {
		s.exits(1, "live members", "commit --group $T rows")
	}
	s.put("i")
	s.expect(expect.Must(out.ReadString('\n'))(t), "value", "i")
	expect.OK(t, follow.Process.Signal(os.Interrupt))
	expect.OK(t, follow.Wait())
	s.expect(s.ok("lag --group $T --topic $T --format jsonl"), "lag", "0")
}

func TestJSONLinesGoOutAndBackUnchanged(t *testing.T) {
	s := newShell(t)
	testbed.Put(t, s.broker,
		broker.Message{Topic: s.topic, Key: []byte{0xff}, Value: []byte("<a>\r\n</a>"), Headers: []broker.Header{{Key: "h"}, {Key: "h", Value: []byte{0xfe}}}},
		broker.Message{Topic: s.topic, Key: []byte{}},
		broker.Message{Topic: s.topic, Value: []byte{}})
	original := s.stored()
	s.ok("consume --topic $T --out rows.jsonl")
	s.topic = testbed.Name()
	s.ok("send --topic $T --create --partitions 1 --format jsonl rows.jsonl")
	copies := s.stored()
	for i := range original {
		original[i].Topic = s.topic
		if !s.broker.Caps().ClientTime {
			original[i].Time = copies[i].Time
		}
	}
	expect.Equal(t, copies, original)
}

func TestRedrive(t *testing.T) {
	s := newShell(t)
	dead := testbed.Topic(t, s.broker, 1)
	testbed.Put(t, s.broker, broker.Message{Topic: dead, Value: []byte("again"), Headers: []broker.Header{
		{Key: "waybill-dead-letter", Value: []byte(`{"version":1,"topic":"` + s.topic + `","reason":"no stock"}`)},
	}})
	s.expect(s.ok("redrive --group $T --topic "+dead), "topic,reason", s.topic+",no stock")
	s.expect(s.ok("redrive --group $T --topic "+dead), "topic", "")
	expect.Equal(t, testbed.Values(s.stored()), []string{"again"})
}
