package embedded

import (
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// refuseMixedGroups keeps classic members out of a group that has used the consumer protocol, as Kafka does
// when its migration is disabled. kfake never converts a group back, and would leave them waiting for ever.
func refuseMixedGroups(cluster *kfake.Cluster) {
	var converted sync.Map // by the group's name
	cluster.ControlKey(kmsg.ConsumerGroupHeartbeat.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		if heartbeat := request.(*kmsg.ConsumerGroupHeartbeatRequest); heartbeat.MemberEpoch > 0 { // so its join was accepted
			converted.Store(heartbeat.Group, nil)
		}
		return nil, nil, false
	})
	cluster.ControlKey(kmsg.JoinGroup.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		if _, refused := converted.Load(request.(*kmsg.JoinGroupRequest).Group); !refused {
			return nil, nil, false
		}
		cluster.KeepControl()
		reply := request.ResponseKind().(*kmsg.JoinGroupResponse)
		reply.ErrorCode = kerr.InconsistentGroupProtocol.Code
		return reply, nil, true
	})
}
