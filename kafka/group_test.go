package kafka_test

import (
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

// join returns the leases that a new member has when it first reports that it is assigned.
func join(t *testing.T, b broker.Broker, sub broker.Subscription) (leases int) {
	t.Helper()
	ctx := expect.Context(t)
	r := testbed.Closing(t, expect.Must(b.Subscribe(ctx, sub))(t))
	for {
		fetched := expect.Must(r.Fetch(ctx, time.Second))(t)
		leases += len(fetched.Granted)
		if fetched.Assigned {
			return leases
		}
	}
}

func TestASpareMemberIsAssignedNothing(t *testing.T) {
	t.Parallel()
	url := testbed.KafkaURL(t)
	// The range assignor sorts static members by their ids, so the partition stays with the first.
	for _, settings := range [][2]string{{"", ""}, {consumerProtocol, consumerProtocol}, {"?assignor=range&instance_id=a", "?assignor=range&instance_id=b"}} {
		owner, spare := testbed.Open(t, url+settings[0]), testbed.Open(t, url+settings[1])
		sub := broker.Subscription{Topics: []string{testbed.Topic(t, owner, 1)}, Group: testbed.Name()}
		expect.Equal(t, []int{join(t, owner, sub), join(t, spare, sub)}, []int{1, 0})
	}
}

func TestANewMemberIsNotAssignedWhileASlowOwnerHandsOver(t *testing.T) {
	t.Parallel()
	for name, settings := range map[string]string{"classic": "", "consumer": consumerProtocol} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := testbed.Open(t, testbed.KafkaURL(t)+settings)
			sub := broker.Subscription{Topics: []string{testbed.Topic(t, b, 2)}, Group: testbed.Name()}
			slow := sub
			slow.Finished = func(*broker.Lease) (int64, bool) {
				time.Sleep(3 * time.Second) // delays the handover by several heartbeats
				return 0, false
			}
			expect.Equal(t, []int{join(t, b, slow), join(t, b, sub)}, []int{2, 1})
		})
	}
}

func TestASpareMemberIsAssignedWhenTheGroupCannotBeDescribed(t *testing.T) {
	t.Parallel()
	cluster, url := fakeKafka(t)
	cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.DescribeGroups}, Err: kerr.GroupAuthorizationFailed, Count: -1})
	b := testbed.Open(t, url)
	expect.Equal(t, []int{join(t, b, packers), join(t, b, packers)}, []int{1, 0})
}

func TestAStaticMemberThatReturnsGetsWhatHasNoOwner(t *testing.T) {
	url := expect.Env(t, testbed.KafkaEnv)
	for _, assignor := range []string{"cooperative-sticky", "range"} {
		for _, returning := range []string{"leader", "follower"} {
			t.Run(assignor+"/"+returning, func(t *testing.T) {
				t.Parallel()
				ctx := expect.Context(t)
				open := func(id string) broker.Broker { return testbed.Open(t, url+"?assignor="+assignor+"&instance_id="+id) }
				brokers := map[string]broker.Broker{"leader": open("leader"), "follower": open("follower")}
				first, added := testbed.Topic(t, brokers["leader"], 2), testbed.Topic(t, brokers["leader"], 1)
				sub := broker.Subscription{Topics: []string{first}, Group: testbed.Name()}
				expect.Equal(t, []int{join(t, brokers["leader"], sub), join(t, brokers["follower"], sub)}, []int{2, 1})
				expect.OK(t, brokers[returning].Close(ctx))

				sub.Topics = []string{first, added}
				r := testbed.Closing(t, expect.Must(open(returning).Subscribe(ctx, sub))(t))
				for hasAdded, assigned := false, false; !assigned; {
					fetched := expect.Must(r.Fetch(ctx, time.Second))(t)
					hasAdded = hasAdded || slices.ContainsFunc(fetched.Granted, func(l *broker.Lease) bool { return l.Partition.Topic == added })
					assigned = fetched.Assigned
					if assigned && !hasAdded {
						t.Fatal("the member is assigned, and nobody reads the topic that it has added")
					}
				}
			})
		}
	}
}
