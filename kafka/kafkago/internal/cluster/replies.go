package cluster

// A HeartbeatReply replaces kafka-go's heartbeat.Response, which has its two
// fields the wrong way round, and so never shows a rebalance.
type HeartbeatReply struct {
	ThrottleTimeMs int32 `kafka:"min=v1,max=v3"`
	ErrorCode      int16 `kafka:"min=v0,max=v3"`
}
