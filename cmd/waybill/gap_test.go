package main

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

// deleteBefore deletes the front of partition 0.
func (s *shell) deleteBefore(offset int64) {
	var below kadm.Offsets
	below.AddOffset(s.topic, 0, offset, -1)
	admin := kadm.NewClient(testbed.KafkaClient(s.T, s.url))
	expect.OK(s.T, expect.Must(admin.DeleteRecords(expect.Context(s.T), below))(s.T).Error())
}

func TestAGapStopsEachCommandUntilItIsAccepted(t *testing.T) {
	for _, c := range []struct{ line, accept string }{
		{"consume --format jsonl --max 1", "--accept-gap"},
		{"consume --format jsonl --max 1 --follow", "--accept-gap"},
		{"consume --format jsonl --max 1", "--properties p"},
		{"await --xpath /Order", "--accept-gap"},
		{"await --xpath /Order", "--properties p"},
	} {
		t.Run(c.line+" "+c.accept, func(t *testing.T) {
			s := withProperties(t, "auto.offset.reset=latest")
			put := func(no string) {
				testbed.Put(t, s.broker, broker.Message{Topic: s.topic, Key: []byte(no), Value: []byte(order(no))})
			}
			line := c.line + " --topic $T --group $T "
			put("0")
			s.expect(s.ok(line), "key", "0")
			for _, no := range testbed.Numbers(1, 6) {
				put(no)
			}
			s.deleteBefore(5)

			const lag = "lag --group $T --format jsonl"
			for range 2 {
				expect.Equal(t, s.exits(1, "offsets 1 to 4 of "+s.topic+"/0", line), "")
				expect.Equal(t, strings.Contains(s.stderr, "--accept-gap"), true)
				s.expect(s.ok(lag), "committed,lag,gone", "1,1,4")
			}
			s.expect(s.exits(0, "first=1 last=4", line+c.accept), "key", "5")
			s.expect(s.ok(lag), "committed,lag,gone", "6,0,0")
		})
	}
}

func TestADeletedStartIsAGap(t *testing.T) {
	s := withProperties(t, "")
	s.put("a", "b", "c")
	s.deleteBefore(2)
	s.exits(1, "offsets 1 to 1", "consume --topic $T --from 1")
	s.expect(s.ok("consume --topic $T --from 1 --accept-gap --format jsonl"), "value", "c")
	s.expect(s.quiet("consume --topic $T --from first --format jsonl"), "value", "c")
	s.expect(s.quiet("consume --topic $T --last 2 --format jsonl"), "value", "c")
}

func TestMessagesBehindAnOpenTransaction(t *testing.T) {
	s := withProperties(t, "")
	s.put("before")
	other := testbed.KafkaClient(t, s.url, kgo.TransactionalID(testbed.Name()))
	expect.OK(t, other.BeginTransaction())
	expect.OK(t, other.ProduceSync(expect.Context(t), &kgo.Record{Topic: s.topic}).FirstErr())
	later := time.Now().Add(time.Minute)
	for range 50 {
		testbed.Put(t, s.broker, broker.Message{Topic: s.topic, Time: later})
	}

	const consume, held = "consume --topic $T --timeout 0 --format jsonl ", "held back"
	s.expect(s.exits(0, held, consume+"--group $T"), "value", "before")
	s.expect(s.exits(0, held, consume+"--from "+later.Format(time.RFC3339)), "value", "")
	s.expect(s.ok("lag --group $T --format jsonl"), "end,lag,held,gone", "1,51,51,0")
	expect.Equal(t, strings.Fields(s.ok("lag --group $T")), strings.Fields("TOPIC PARTITION COMMITTED END LAG HELD GONE "+s.topic+" 0 1 1 51 51 0"))
}
