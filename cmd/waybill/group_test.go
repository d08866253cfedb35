package main

import (
	"bufio"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

// withProperties returns a shell on Kafka, where the file p has the broker and the lines.
func withProperties(t *testing.T, lines string) *shell {
	t.Parallel()
	s := shellOn(t, testbed.KafkaURL(t))
	s.file("p", "bootstrap.servers="+strings.TrimPrefix(s.url, "kafka://")+"\n"+strings.ReplaceAll(lines, "$T", s.topic))
	return s
}

func TestOnlyTheArgumentsNameAGroupToMove(t *testing.T) {
	s := withProperties(t, "group.id=$T")
	s.put(order("1"), order("2"))
	const unused = "group.id is not used"
	s.file("rows", s.exits(0, unused, "consume --properties p --topic $T --format jsonl"))
	s.exits(0, unused, "await --properties p --topic $T --xpath /Order")
	s.exits(2, unused, "commit --properties p rows")
	s.expect(s.quiet("lag --properties p --topic $T --format jsonl"), "committed,lag", "null,2")

	s.quiet("consume --properties p --topic $T --group $T")
	s.expect(s.quiet("lag --properties p --topic $T --format jsonl"), "committed,lag", "2,0")
}

func TestWithoutAutoCommitAwaitStillCommitsItsMatch(t *testing.T) {
	s := withProperties(t, "enable.auto.commit=false")
	s.put(order("1"), order("2"))
	for _, offset := range []string{"0", "1"} {
		s.expect(s.ok("await --properties p --topic $T --group $T --xpath /Order"), "offset", offset)
		s.expect(s.exits(0, "automatic commits off", "consume --properties p --topic $T --group other$T --format jsonl"), "offset", "0 1")
	}
}

func TestTheManualsRecipeProcessesEachRowOnce(t *testing.T) {
	if _, err := exec.LookPath("sh"); err != nil {
		t.Skip("SKIPPED: there is no sh to run the recipe")
	}
	s := newShell(t)
	s.put(testbed.Numbers(0, 35)...)
	manual := expect.Must(os.ReadFile(filepath.Join("..", "..", "docs", "cli.md")))(t)
	recipe := string(regexp.MustCompile(`(?s)waybill consume [^\n]*--commit manual.*?waybill commit [^\n]*`).Find(manual))
	recipe = strings.NewReplacer("orders", s.topic, "export", s.topic).Replace(recipe)
	run := func(status string) string {
		waybill := s.command("")
		sh := exec.CommandContext(expect.Within(t, 2*expect.Patience), "sh", "-c",
			`waybill() { "$0" "$@"; }; process() { cp "$1" seen; return `+status+"; }\n"+recipe, waybill.Path)
		sh.Env, sh.Dir = waybill.Env, s.dir
		if out, err := sh.CombinedOutput(); (err == nil) != (status == "0") {
			t.Fatalf("%v: %s", err, out)
		}
		return s.read("seen")
	}
	numbers := func(from, to int) string { return strings.Join(testbed.Numbers(from, to), " ") }
	s.expect(run("0"), "value", numbers(0, 10))
	s.expect(run("1"), "value", numbers(10, 20)) // process fails, so its rows come again
	s.expect(run("0"), "value", numbers(10, 20))
	s.expect(run("0"), "value", numbers(20, 30))
	s.expect(s.read("batch.jsonl.old"), "value", numbers(0, 20)+" "+numbers(10, 20))
}

func TestAManualBatchIsGatheredFromSeveralRuns(t *testing.T) {
	s := newShell(t)
	s.spread(2)
	for _, want := range []string{"0,0 1,0", "0,1 1,1"} {
		for _, partition := range []string{"0", "1"} {
			s.ok("consume --topic $T --group $T --commit manual --max 1 --out batch --partition " + partition)
		}
		s.expect(s.read("batch"), "partition,offset", want)
		s.ok("commit --group $T batch")
	}
}

func TestOneWaitHidesNothingFromAnother(t *testing.T) {
	s := newShell(t)
	for _, n := range testbed.Numbers(1, 7) {
		s.put(`{"id":"Y` + n + `"}`)
	}
	const await = "await --topic $T --timeout 1s --group $T --json-path "
	s.exits(3, "no match", await+"id=Y9")
	s.exits(3, "no match", await+"di=Y4")
	s.expect(s.ok(await+"id=Y4"), "offset", "3")
	for _, id := range []string{"Y1", "Y5"} {
		s.exits(1, "Leave out --group", await+"id="+id)
		s.expect(s.ok("await --topic $T --json-path id="+id), "value", `{\"id\":\"`+id+`\"}`)
	}
	s.expect(s.ok(await+"id=Y5 --replace-matcher"), "offset", "4")
	s.exits(3, "no match", await+"id=Y5")
}

func TestShortRunsStarveNoPartition(t *testing.T) {
	expect.Long(t)
	s := newShell(t)
	s.spread(400)
	var rows string
	for range 40 {
		rows += s.ok("consume --topic $T --group $T --format jsonl")
	}
	expect.Equal(t, rowsIn(rows), 400)
	for _, p := range testbed.Numbers(0, 3) {
		if !strings.Contains(rows, `"partition":`+p) {
			t.Errorf("partition %s gave no row", p)
		}
	}
}

func TestASharedInstanceIDIsNamed(t *testing.T) {
	t.Parallel()
	s := shellOn(t, expect.Env(t, testbed.KafkaEnv))
	s.url += "?instance_id=one"
	s.put("a")
	first := s.command("consume --topic $T --group $T --follow --format jsonl")
	var stderr strings.Builder
	first.Stderr = &stderr
	out := bufio.NewReader(expect.Must(first.StdoutPipe())(t))
	expect.OK(t, first.Start())
	expect.Must(out.ReadString('\n'))(t)

	s.ok("consume --topic $T --group $T --timeout 0")
	expect.Says(t, first.Wait(), "exit status 1")
	expect.Says(t, errors.New(stderr.String()), "instance_id")
}

func TestRowsOfADeletedTopicAreNotCommittedOnTheNewOne(t *testing.T) {
	t.Parallel()
	url := testbed.KafkaURL(t)
	s := shellOn(t, url)
	testbed.Put(t, s.broker, broker.Message{Topic: s.topic, Value: []byte("old"), Time: time.Now().Add(-time.Minute)})
	for _, format := range []string{"jsonl", "csv", "table"} {
		s.file(format, s.ok("consume --topic $T --format "+format))
	}
	testbed.Admin(t, url).Remake(s.topic, testbed.Messages(s.topic, 0, "new", "newer")...)
	for _, format := range []string{"jsonl", "csv", "table"} {
		s.exits(1, "has been recreated", "commit --group $T "+format)
	}
	s.expect(s.ok("consume --topic $T --group $T --format jsonl"), "value", "new newer")
}
