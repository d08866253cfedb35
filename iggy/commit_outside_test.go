package iggy_test

import (
	"errors"
	"testing"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/iggyserver"
	"github.com/waybill-go/waybill/test/testbed"
)

func TestCommitsFromOutsideAreNoMembersToEachOther(t *testing.T) {
	t.Parallel()
	const partitions, commits = 3, 15
	url, ctx := expect.Env(t, iggyserver.Env), expect.Context(t)
	b := testbed.Open(t, url)
	topic := testbed.Topic(t, b, partitions)
	want, results := broker.Offsets{}, make(chan error, partitions)
	for id := range int32(partitions) {
		testbed.PutValues(t, b, topic, id, testbed.Numbers(0, commits)...)
		want[broker.Partition{Topic: topic, ID: id}] = commits
	}
	for p := range want {
		own := testbed.Open(t, url)
		go func() {
			var err error
			for i := range int64(commits) {
				err = errors.Join(err, own.Commit(ctx, "packers", broker.Offsets{p: i + 1}))
			}
			results <- err
		}()
	}
	for range partitions {
		expect.OK(t, <-results)
	}
	expect.Equal(t, expect.Must(b.Committed(ctx, "packers", topic))(t), want)

	member := subscribe(t, b, inGroup(topic))
	member.until("the assignment", func() bool { return len(member.live()) > 0 })
	expect.Is(t, b.Commit(ctx, "packers", broker.Offsets{{Topic: topic}: 1}), broker.ErrGroupActive)
}
