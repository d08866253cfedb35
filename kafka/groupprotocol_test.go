package kafka_test

import (
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/kafka"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

const consumerProtocol = "?group_protocol=consumer"

// A member is a group's reader, with what its fetches have shown.
type member struct {
	broker.Reader
	t        *testing.T
	granted  []*broker.Lease
	assigned bool
}

func subscribe(t *testing.T, b broker.Broker, sub broker.Subscription) *member {
	t.Helper()
	return &member{Reader: testbed.Closing(t, expect.Must(b.Subscribe(expect.Context(t), sub))(t)), t: t}
}

func (m *member) fetch() error {
	fetched, err := m.Fetch(expect.Context(m.t), 20*time.Millisecond)
	m.granted, m.assigned = append(m.granted, fetched.Granted...), fetched.Assigned
	return err
}

func (m *member) leases() []*broker.Lease {
	return slices.DeleteFunc(slices.Clone(m.granted), (*broker.Lease).Revoked)
}

// failure returns the first error of a fetch.
func (m *member) failure() (err error) {
	m.t.Helper()
	expect.Eventually(m.t, "a fetch fails", func() bool { err = m.fetch(); return err != nil })
	return err
}

// settle returns once all members are assigned, and each has its share of the partitions. It fails if two
// of them ever have the same.
func settle(t *testing.T, partitions int, members ...*member) {
	t.Helper()
	expect.Eventually(t, "the members share the partitions", func() bool {
		owned, fair := map[broker.Partition]*broker.Lease{}, true
		for _, m := range members {
			expect.OK(t, m.fetch())
			leases := m.leases()
			fair = fair && m.assigned && len(leases) >= partitions/len(members)
			for _, l := range leases {
				other := owned[l.Partition]
				if other != nil && other.Log().ID == l.Log().ID && !other.Revoked() {
					t.Fatalf("two members read %s", l.Partition)
				}
				fair, owned[l.Partition] = fair && other == nil, l
			}
		}
		return fair && len(owned) == partitions
	})
}

func fakeKafka(t *testing.T, opts ...kfake.Opt) (*kfake.Cluster, string) {
	cluster := expect.Must(kfake.NewCluster(append(opts, kfake.NumBrokers(1), kfake.SeedTopics(1, "orders"))...))(t)
	t.Cleanup(cluster.Close)
	return cluster, "kafka://" + cluster.ListenAddrs()[0]
}

var packers = broker.Subscription{Topics: []string{"orders"}, Group: "packers"}

func TestGroupSettingsMustFitTheProtocol(t *testing.T) {
	t.Parallel()
	for settings, want := range map[string]string{
		"?group_protocol=share":                     "classic",
		"?assignor=uniform":                         "needs the group protocol consumer",
		consumerProtocol + "&assignor=roundrobin":   "uniform",
		consumerProtocol + "&session_timeout=10s":   "the server sets",
		consumerProtocol + "&heartbeat_interval=1s": "the server sets",
	} {
		_, err := broker.Open(expect.Context(t), "kafka://127.0.0.1:1"+settings)
		expect.Says(t, err, want)
	}
}

func TestTheServerIsAskedForTheAssignor(t *testing.T) {
	t.Parallel()
	url := testbed.KafkaURL(t)
	for settings, want := range map[string]string{"": "uniform", "&assignor=range": "range"} {
		b := testbed.Open(t, url+consumerProtocol+settings)
		sub := broker.Subscription{Topics: []string{testbed.Topic(t, b, 2), testbed.Topic(t, b, 1)}, Group: testbed.Name()}
		expect.Equal(t, join(t, b, sub), 3)
		groups := expect.Must(testbed.Admin(t, url).DescribeConsumerGroups(expect.Context(t), sub.Group))(t)
		expect.Equal(t, groups[sub.Group].AssignorName, want)
	}
}

func TestAServerWithoutTheConsumerProtocolIsAnError(t *testing.T) {
	t.Parallel()
	old, oldURL := fakeKafka(t, kfake.MaxVersions(kversion.V3_9_0()))
	disabled, disabledURL := fakeKafka(t)
	disabled.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.ConsumerGroupHeartbeat}, Err: kerr.UnsupportedVersion, Count: -1})
	for url, cluster := range map[string]*kfake.Cluster{oldURL: old, disabledURL: disabled} {
		var joined atomic.Bool
		cluster.ControlKey(kmsg.JoinGroup.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
			joined.Store(true)
			return nil, nil, false
		})
		b := testbed.Open(t, url+consumerProtocol)
		testbed.PutValues(t, b, "orders", 0, "a") // only a group needs it
		err := subscribe(t, b, packers).failure()
		expect.Is(t, err, errors.ErrUnsupported)
		expect.Says(t, err, "the server lacks the group protocol consumer")
		expect.Equal(t, joined.Load(), false)
	}
}

func TestAJoinOutlastsAServerThatCannotYetConvertTheGroup(t *testing.T) {
	t.Parallel()
	cluster, url := fakeKafka(t)
	cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.ConsumerGroupHeartbeat}, Err: kerr.UnknownServerError, Count: 1})
	m := subscribe(t, testbed.Open(t, url+consumerProtocol), packers)
	expect.Is(t, m.failure(), broker.ErrUnavailable)
	settle(t, 1, m)
}

func TestTheEmbeddedBrokerRefusesAMixedGroup(t *testing.T) {
	t.Parallel()
	url := testbed.Embedded(t).URL()
	classic, newer := testbed.Open(t, url), testbed.Open(t, url+consumerProtocol)
	topics := []string{testbed.Topic(t, classic, 1)}
	for _, order := range [][2]broker.Broker{{classic, newer}, {newer, classic}} {
		sub := broker.Subscription{Topics: topics, Group: testbed.Name()}
		settle(t, 1, subscribe(t, order[0], sub))
		expect.Says(t, subscribe(t, order[1], sub).failure(), "group_protocol (group.protocol)")
	}
}

func TestAMemberGivesUpItsPartitionsWhileItsCoordinatorIsSilent(t *testing.T) {
	t.Parallel()
	cluster, url := fakeKafka(t)
	var silent atomic.Bool
	cluster.ControlKey(kmsg.ConsumerGroupHeartbeat.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		if silent.Load() {
			return nil, errors.New("cut"), true
		}
		return nil, nil, false
	})
	b := testbed.Open(t, url+consumerProtocol).(*kafka.Broker)
	b.SetAssumedSession(time.Second)
	m := subscribe(t, b, packers)
	settle(t, 1, m)
	silent.Store(true)
	expect.Eventually(t, "the lease is revoked", func() bool { _ = m.fetch(); return len(m.leases()) == 0 && !m.assigned })
	silent.Store(false)
	expect.Eventually(t, "it commits under a new lease", func() bool {
		_ = m.fetch()
		leases := m.leases()
		return len(leases) == 1 && m.assigned && m.Commit(expect.Context(t), map[*broker.Lease]int64{leases[0]: 0}) == nil
	})
}

// The first member's next heartbeat is far away, so it knows nothing of the second when the topic is recreated.
func TestARecreatedTopicHasOneOwner(t *testing.T) {
	t.Parallel()
	url, ctx := expect.Env(t, testbed.KafkaEnv), expect.Context(t)
	b, admin := testbed.Open(t, url+consumerProtocol+"&refresh_interval=100ms"), testbed.Admin(t, url)
	sub := broker.Subscription{Topics: []string{testbed.Topic(t, b, 2)}, Group: testbed.Name()}
	configureGroup(t, url, sub.Group, "consumer.session.timeout.ms", "45000")
	configureGroup(t, url, sub.Group, "consumer.heartbeat.interval.ms", "5000")
	first := subscribe(t, b, sub)
	settle(t, 2, first)
	admin.Delete(sub.Topics[0])
	expect.Must(admin.CreateTopic(ctx, 2, 1, nil, sub.Topics[0]))(t)
	settle(t, 2, first, subscribe(t, b, sub))
}

func TestAMemberIsNotAssignedBetweenATopicAndItsSuccessor(t *testing.T) {
	t.Parallel()
	url := testbed.KafkaURL(t)
	b, admin := testbed.Open(t, url+consumerProtocol), testbed.Admin(t, url)
	sub := broker.Subscription{Topics: []string{testbed.Topic(t, b, 1)}, Group: testbed.Name()}
	m := subscribe(t, b, sub)
	settle(t, 1, m)
	admin.Delete(sub.Topics[0])
	expect.Eventually(t, "the group has taken the partition", func() bool {
		group := expect.Must(admin.DescribeConsumerGroups(expect.Context(t), sub.Group))(t)[sub.Group]
		expect.OK(t, m.fetch())
		return !m.assigned && len(m.leases()) == 0 && group.State == "Stable" && len(group.Members[0].Assignment) == 0
	})
	time.Sleep(time.Second) // in which a member could take its empty assignment for final
	expect.Must(admin.CreateTopic(expect.Context(t), 1, 1, nil, sub.Topics[0]))(t)
	expect.Eventually(t, "the member is assigned", func() bool { expect.OK(t, m.fetch()); return m.assigned })
	expect.Equal(t, len(m.leases()), 1)
}

func configureGroup(t *testing.T, url, group, name, value string) {
	t.Helper()
	request := kmsg.NewPtrIncrementalAlterConfigsRequest()
	request.Resources = []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: group,
		Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: name, Value: &value}},
	}}
	reply := expect.Must(request.RequestWith(expect.Context(t), testbed.KafkaClient(t, url)))(t)
	expect.OK(t, kerr.ErrorForCode(reply.Resources[0].ErrorCode))
}

func TestAStaticMemberWaitsForItsInstanceID(t *testing.T) {
	t.Parallel()
	b := testbed.Open(t, expect.Env(t, testbed.KafkaEnv)+consumerProtocol+"&instance_id=a")
	sub := broker.Subscription{Topics: []string{testbed.Topic(t, b, 2)}, Group: testbed.Name()}
	holder := subscribe(t, b, sub)
	settle(t, 2, holder)

	sub.Topics = append(sub.Topics, testbed.Topic(t, b, 1))
	next := subscribe(t, b, sub)
	err := next.failure()
	expect.Is(t, err, broker.ErrUnavailable)
	expect.Says(t, err, `a member has its instance id "a"`)
	settle(t, 2, holder)

	expect.OK(t, holder.Close(expect.Context(t)))
	expect.Eventually(t, "the next is assigned", func() bool { _ = next.fetch(); return next.assigned })
	expect.Equal(t, len(next.leases()), 3) // with the topic that it has added
}

func TestAGroupChangesItsProtocolWhileItRuns(t *testing.T) {
	t.Parallel()
	url := expect.Env(t, testbed.KafkaEnv)
	for name, classicURL := range map[string]string{"cooperative": url, "eager": url + "?assignor=range"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, classic, newer := expect.Context(t), testbed.Open(t, classicURL), testbed.Open(t, url+consumerProtocol)
			sub := broker.Subscription{Topics: []string{testbed.Topic(t, classic, 2)}, Group: testbed.Name()}
			testbed.PutValues(t, classic, sub.Topics[0], 0, testbed.Numbers(0, 9)...)
			testbed.PutValues(t, classic, sub.Topics[0], 1, testbed.Numbers(0, 9)...)
			// expectWorking commits through each member, and looks at the group from inside and outside.
			offset := int64(0)
			expectWorking := func(groupType string, members ...*member) {
				t.Helper()
				offset++
				expect.Eventually(t, "each member commits", func() bool {
					settle(t, 2, members...)
					for _, m := range members {
						next := map[*broker.Lease]int64{}
						for _, l := range m.leases() {
							next[l] = offset
						}
						if err := m.Commit(ctx, next); err != nil {
							expect.Is(t, err, broker.ErrRevoked)
						}
					}
					stored := expect.Must(classic.Committed(ctx, sub.Group, sub.Topics...))(t)
					return slices.Equal(slices.Collect(maps.Values(stored)), []int64{offset, offset})
				})
				expect.Eventually(t, "the group's type is "+groupType, func() bool {
					_, listed := expect.Must(testbed.Admin(t, url).ListGroupsByType(ctx, []string{groupType}))(t)[sub.Group]
					return listed
				})
				expect.Is(t, classic.Commit(ctx, sub.Group, broker.Offsets{{Topic: sub.Topics[0]}: 0}), broker.ErrGroupActive)
			}

			old := subscribe(t, classic, sub)
			expectWorking("classic", old)
			upgraded := subscribe(t, newer, sub)
			expectWorking("consumer", old, upgraded)
			expect.Eventually(t, "the classic member knows of the other's partition", func() bool {
				settle(t, 2, old, upgraded)
				asker, _ := broker.As[broker.GroupMember](old.Reader)
				return expect.Must(asker.AssignedToOthers(ctx, []broker.Partition{upgraded.leases()[0].Partition}))(t)
			})
			spare := subscribe(t, classic, sub) // one of the three gets nothing, and must know that
			expectWorking("consumer", old, upgraded, spare)
			expect.OK(t, upgraded.Close(ctx))
			expectWorking("classic", old, spare)
		})
	}
}
