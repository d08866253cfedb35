package iggy_test

import (
	"testing"
	"time"

	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

// A purge erases the group's offsets, so only its note says that it has begun.
func TestLatestReadsAllThatFollowsAPurgeBetweenTwoRuns(t *testing.T) {
	onEachServer(t, func(t *testing.T, env string) {
		b, ctx := testbed.Open(t, expect.Env(t, env)), expect.Context(t)
		topic := testbed.Topic(t, b, 1)
		run := func(want ...string) {
			t.Helper()
			c := testbed.Closing(t, expect.Must(consumer.Open(ctx, b, consumer.Config{
				Topics: []string{topic}, Group: "packers", Reset: consumer.Latest, MaxIdleSleep: 20 * time.Millisecond,
			}))(t))
			var got []string
			for len(got) < len(want) {
				got = append(got, testbed.Values(expect.Must(c.Poll(ctx))(t).Messages)...)
			}
			expect.Equal(t, got, want)
			expect.OK(t, c.Close(ctx))
		}
		testbed.PutValues(t, b, topic, 0, "old", "old", "old")
		run()
		adminFor(t, env).purge(topic)
		fresh := testbed.Numbers(0, 5)
		testbed.PutValues(t, b, topic, 0, fresh...)
		run(fresh...)
	})
}
