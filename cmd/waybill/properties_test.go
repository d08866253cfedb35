package main

import (
	"bufio"
	"os/exec"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/kafkagotest"
	"github.com/waybill-go/waybill/test/testbed"
)

func TestTheFlagOrTheEnvironmentGivesAFileItsBroker(t *testing.T) {
	s := withProperties(t, "")
	url := s.url
	s.file("client", "security.protocol=PLAINTEXT\nclient.id=order-desk\n")
	s.file("own", "value.serializer=org.example.EncryptingSerializer\n")
	s.file("spring", "spring.kafka.security.protocol=SSL\n")
	s.file("a.xml", order("Y1"))

	s.ok("send --properties client --topic $T a.xml")
	s.exits(1, "own:1: value.serializer: not supported", "send --properties own --topic $T a.xml")
	s.exits(1, "no key of a Kafka client", "send --properties spring --topic $T a.xml")
	expect.Equal(t, strings.Contains(s.ok("config --properties client"), "$WAYBILL_BROKER"), true)

	s.url = ""
	s.exits(2, "give --broker", "send --properties client --topic $T a.xml")
	s.exits(2, "both name a broker", "send --properties p --topic $T a.xml --broker "+url)
	s.exits(2, "only the address", "send --properties client --topic $T a.xml --broker "+url+"?tls=true")
	s.ok("send --properties client --topic $T a.xml --broker " + kafkagotest.URL(url))
	s.expect(s.ok("consume --properties client --topic $T --format jsonl --broker "+url), "offset", "0 1")
}

func TestALibrdkafkaFileJoinsKcatsGroup(t *testing.T) {
	expect.Long(t)
	expect.Env(t, testbed.KafkaEnv)
	expect.Program(t, "kcat")
	s := withProperties(t, "socket.keepalive.enable=true\nheartbeat.interval.ms=200\n")
	kcat := exec.CommandContext(t.Context(), "kcat", "-F", "p", "-G", s.topic, s.topic)
	kcat.Dir = s.dir
	log := bufio.NewScanner(expect.Must(kcat.StderrPipe())(t))
	expect.OK(t, kcat.Start())
	t.Cleanup(func() { _ = kcat.Wait() })
	expect.Equal(t, expect.Receive(t, expect.Go(func() bool {
		for log.Scan() {
			if strings.Contains(log.Text(), "assigned") {
				return true
			}
		}
		return false
	})), true)

	const consume = "consume --topic $T --group $T --timeout 100ms"
	s.ok(consume + " --properties p")
	s.exits(1, "assignor (partition.assignment.strategy)", consume)
}

func TestAnotherAssignorIsAnErrorThatNamesTheSetting(t *testing.T) {
	kafkagotest.OnBothBackends(t, func(t *testing.T, onBackend func(string) string) {
		url := testbed.KafkaURL(t)
		s := shellOn(t, onBackend(url)+"?assignor=range")
		s.put(order("Y1"))
		member := testbed.KafkaClient(t, url, kgo.ConsumerGroup(s.topic), kgo.ConsumeTopics(s.topic), kgo.Balancers(kgo.StickyBalancer()))
		expect.Equal(t, member.PollFetches(expect.Context(t)).NumRecords(), 1)
		s.exits(1, "assignor (partition.assignment.strategy)", "consume --topic $T --group $T")
	})
}
