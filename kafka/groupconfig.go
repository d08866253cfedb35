package kafka

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/waybill-go/waybill/internal/urlconfig"
)

// A GroupProtocol is how the members of a group get their partitions. One group can have members of both kinds.
type GroupProtocol string

const (
	// ClassicProtocol works on every server. One of the members assigns the partitions, and a rebalance
	// waits for all of them.
	ClassicProtocol GroupProtocol = "classic"
	// ConsumerProtocol is that of Kafka 4 (KIP-848). The server assigns the partitions, and a member waits only
	// for those that it takes over. On a server without it, a group's reader fails with errors.ErrUnsupported.
	ConsumerProtocol GroupProtocol = "consumer"
)

// An Assignor is a group's strategy for assigning partitions to its members.
type Assignor string

// The assignors. Uniform is for ConsumerProtocol, Range is for both protocols, and the others are for
// ClassicProtocol. There, only CooperativeSticky lets members keep their partitions through a rebalance.
const (
	CooperativeSticky Assignor = "cooperative-sticky"
	Sticky            Assignor = "sticky"
	Range             Assignor = "range"
	RoundRobin        Assignor = "roundrobin"
	Uniform           Assignor = "uniform"
)

func (c *Config) setGroupDefaults() {
	c.GroupProtocol = cmp.Or(c.GroupProtocol, ClassicProtocol)
	if c.GroupProtocol == ConsumerProtocol {
		c.Assignor = cmp.Or(c.Assignor, Uniform)
		return
	}
	c.Assignor = cmp.Or(c.Assignor, CooperativeSticky)
	c.SessionTimeout = cmp.Or(c.SessionTimeout, 45*time.Second)
	c.HeartbeatInterval = cmp.Or(c.HeartbeatInterval, min(500*time.Millisecond, c.SessionTimeout/3))
}

func (c Config) checkGroup() error {
	switch {
	case c.GroupProtocol == ConsumerProtocol && (c.SessionTimeout != 0 || c.HeartbeatInterval != 0):
		return errors.New("with the group protocol consumer, the server sets the session time-out and the heartbeat interval: " +
			"remove them here, and set the group's consumer.session.timeout.ms and consumer.heartbeat.interval.ms")
	case c.GroupProtocol == ConsumerProtocol:
		return urlconfig.OneOf("assignor of the group protocol consumer", c.Assignor, Uniform, Range)
	case c.HeartbeatInterval >= c.SessionTimeout:
		return fmt.Errorf("a heartbeat every %v misses the session time-out of %v", c.HeartbeatInterval, c.SessionTimeout)
	case c.GroupProtocol == ClassicProtocol && c.Assignor == Uniform:
		return errors.New("the assignor uniform needs the group protocol consumer")
	}
	return cmp.Or(
		urlconfig.OneOf("group protocol", c.GroupProtocol, ClassicProtocol, ConsumerProtocol),
		urlconfig.OneOf("assignor", c.Assignor, CooperativeSticky, Sticky, Range, RoundRobin),
	)
}

var balancers = map[Assignor]func() kgo.GroupBalancer{
	CooperativeSticky: kgo.CooperativeStickyBalancer,
	Sticky:            kgo.StickyBalancer,
	Range:             kgo.RangeBalancer,
	RoundRobin:        kgo.RoundRobinBalancer,
	Uniform:           kgo.CooperativeStickyBalancer, // for which franz-go asks the server for uniform
}

func (c Config) memberOptions() []kgo.Opt {
	opts := []kgo.Opt{kgo.Balancers(balancers[c.Assignor]())}
	if c.InstanceID != "" {
		opts = append(opts, kgo.InstanceID(c.InstanceID))
	}
	if c.GroupProtocol == ClassicProtocol {
		return append(opts, kgo.SessionTimeout(c.SessionTimeout), kgo.HeartbeatInterval(c.HeartbeatInterval))
	}
	// On a server without the protocol, franz-go turns to the classic one. Without JoinGroup that fails.
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.JoinGroup.Int16(), -1)
	return append(opts, kgo.ServerSideBalancer(), kgo.MaxVersions(versions))
}
