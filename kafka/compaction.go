package kafka

import (
	"context"
	"errors"
	"strings"
)

// Compacts reports whether the topic's cleanup.policy includes compaction. It needs
// the right DescribeConfigs on the topic.
func (b *Broker) Compacts(ctx context.Context, topic string) (bool, error) {
	described, err := b.admin.DescribeTopicConfigs(ctx, topic)
	if err != nil {
		return false, classify(err)
	}
	for _, resource := range described {
		if resource.Err != nil {
			return false, classify(resource.Err)
		}
		for _, setting := range resource.Configs {
			if setting.Key == "cleanup.policy" && setting.Value != nil {
				return strings.Contains(*setting.Value, "compact"), nil
			}
		}
	}
	return false, errors.New("the server gives no cleanup.policy")
}
