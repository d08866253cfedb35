package kafkago

import (
	"cmp"
	"slices"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/kafka"
)

// A subscriber is a member of the group, as its leader sees it.
type subscriber struct {
	id, instanceID string
	topics         []string
	assignment     map[string][]int
}

// assignors divide sorted partitions as Java's do, so that it doesn't matter which client leads a mixed group.
// kafka-go's own differ: its round robin starts again at each topic, and its range favours the last members.
var assignors = map[kafka.Assignor]func([]*subscriber, []broker.Partition){
	kafka.Range:      assignRanges,
	kafka.RoundRobin: assignRoundRobin,
}

// assign fills in each member's assignment.
func assign(assignor kafka.Assignor, members []*subscriber, partitions []broker.Partition) {
	// Static members come first, sorted by their instance id, which stays the same across restarts.
	slices.SortFunc(members, func(a, b *subscriber) int {
		if (a.instanceID == "") != (b.instanceID == "") {
			return cmp.Compare(b.instanceID, a.instanceID)
		}
		return cmp.Or(cmp.Compare(a.instanceID, b.instanceID), cmp.Compare(a.id, b.id))
	})
	for _, m := range members {
		m.assignment = map[string][]int{}
		slices.Sort(m.topics)
	}
	partitions = slices.DeleteFunc(partitions, func(p broker.Partition) bool {
		return !slices.ContainsFunc(members, func(m *subscriber) bool { return m.reads(p.Topic) })
	})
	slices.SortFunc(partitions, broker.Partition.Compare)
	assignors[assignor](members, partitions)
}

func (s *subscriber) reads(topic string) bool {
	_, found := slices.BinarySearch(s.topics, topic)
	return found
}

// assignRanges cuts each topic into ranges of partitions, and gives the longer ones to the first members.
func assignRanges(members []*subscriber, partitions []broker.Partition) {
	byTopic := map[string][]int{}
	for _, p := range partitions {
		byTopic[p.Topic] = append(byTopic[p.Topic], int(p.ID))
	}
	for topic, ids := range byTopic {
		readers := slices.DeleteFunc(slices.Clone(members), func(m *subscriber) bool { return !m.reads(topic) })
		for ; len(ids) > 0; readers = readers[1:] {
			n := (len(ids) + len(readers) - 1) / len(readers)
			readers[0].assignment[topic], ids = ids[:n], ids[n:]
		}
	}
}

// assignRoundRobin gives the partitions of all topics to the members in turn.
func assignRoundRobin(members []*subscriber, partitions []broker.Partition) {
	for turn := 0; len(partitions) > 0; turn++ {
		if m, p := members[turn%len(members)], partitions[0]; m.reads(p.Topic) {
			m.assignment[p.Topic] = append(m.assignment[p.Topic], int(p.ID))
			partitions = partitions[1:]
		}
	}
}
