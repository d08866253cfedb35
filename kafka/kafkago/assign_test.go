package kafkago

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/kafka"
)

// assignments takes topics as "a2 b1", with their numbers of partitions, and members
// as "id:topics" or "id/instance:topics". It returns their assignments in that order.
func assignments(assignor kafka.Assignor, topics, group string) string {
	var partitions []broker.Partition
	for topic := range strings.FieldsSeq(topics) {
		for id := range topic[1] - '0' {
			partitions = append(partitions, broker.Partition{Topic: topic[:1], ID: int32(id)})
		}
	}
	slices.Reverse(partitions)
	var members []*subscriber
	for member := range strings.FieldsSeq(group) {
		ids, topics, _ := strings.Cut(member, ":")
		id, instance, _ := strings.Cut(ids, "/")
		members = append(members, &subscriber{id: id, instanceID: instance, topics: strings.Split(topics, "")})
	}
	assign(assignor, slices.Clone(members), partitions)
	texts := make([]string, len(members))
	for i, m := range members {
		for _, topic := range slices.Sorted(maps.Keys(m.assignment)) {
			for _, id := range m.assignment[topic] {
				texts[i] += fmt.Sprint(topic, id)
			}
		}
	}
	return strings.Join(texts, "|")
}

// The assignments are those that RangeAssignor and RoundRobinAssignor of Kafka 4.4 give.
func TestAssignmentsMatchJavas(t *testing.T) {
	for _, c := range []struct{ topics, members, ranges, roundRobin string }{
		{"a1 b1 c1 d1", "x:abcd y:abcd", "a0b0c0d0|", "a0c0|b0d0"},
		{"a3 b3", "y:ab x:ab", "a2b2|a0a1b0b1", "a1b0b2|a0a2b1"},
		{"a7", "x:a y:a z:a", "a0a1a2|a3a4|a5a6", "a0a3a6|a1a4|a2a5"},
		{"a2", "z:a y:a x:a", "|a1|a0", "|a1|a0"},
		{"a1 b2 c3", "x:a y:ba z:cab", "a0|b0|b1c0c1c2", "a0|b0|b1c0c1c2"},
		{"a2 b2", "x:ae y:e z:a", "a0||a1", "a0||a1"},
		{"a4 b1", "w:ab x/2:ab y/1:ab", "a3|a2|a0a1b0", "a2|a1b0|a0a3"},
	} {
		for assignor, want := range map[kafka.Assignor]string{kafka.Range: c.ranges, kafka.RoundRobin: c.roundRobin} {
			if got := assignments(assignor, c.topics, c.members); got != want {
				t.Errorf("%s of %s among %s: got %s, want %s", assignor, c.topics, c.members, got, want)
			}
		}
	}
}
