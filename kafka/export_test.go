package kafka

import "time"

// SetIdleLimit spares a test the wait for defaultIdleLimit. Call it before the first send.
func (b *Broker) SetIdleLimit(d time.Duration) { b.producer.idleLimit = d }

// SetAssumedSession spares a test the wait for assumedSession. Call it before Subscribe.
func (b *Broker) SetAssumedSession(d time.Duration) { b.session = d }
