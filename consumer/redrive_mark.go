package consumer

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/waybill-go/waybill/broker"
)

// redriveHeader marks a message that was sent back for one group. docs/deadletters.md specifies
// it. It is short, since the message may only just have fitted its topic.
const redriveHeader = "waybill-redrive"

// markPrefix returns what comes before the group in m's mark: the version, and a checksum that
// ties the mark to m. On another message that has inherited the headers, the mark hides nothing.
func markPrefix(m *broker.Message) []byte {
	sum := crc32.ChecksumIEEE([]byte(m.Topic))
	sum = crc32.Update(sum, crc32.IEEETable, m.Key)
	return fmt.Appendf(nil, "1 %08x ", crc32.Update(sum, crc32.IEEETable, m.Value))
}

// dropOthersRedrives removes, in place, the messages that were sent back for another group.
func (c *Consumer) dropOthersRedrives(messages []broker.Message) []broker.Message {
	if c.cfg.Group == "" {
		return messages
	}
	for i := range messages { // DeleteFunc alone would copy every ordinary message
		if _, marked := messages[i].Header(redriveHeader); marked {
			return slices.DeleteFunc(messages, c.redrivenForOther)
		}
	}
	return messages
}

func (c *Consumer) redrivenForOther(m broker.Message) bool {
	mark, marked := m.Header(redriveHeader)
	if !marked {
		return false
	}
	group, valid := bytes.CutPrefix(mark, markPrefix(&m))
	return valid && string(group) != c.cfg.Group
}
