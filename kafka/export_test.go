package kafka

import "time"

// The tests can't wait for the real limit. With this one, many of them also meet an idle partition.
func init() { idleLimit = time.Second }
