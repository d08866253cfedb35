package consumer

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/headers"
)

// markPrefix returns what comes before the group in m's mark: the version, and a checksum that
// ties the mark to m. On another message that has inherited the headers, the mark hides nothing.
func markPrefix(m *broker.Message) []byte {
	sum := crc32.ChecksumIEEE([]byte(m.Topic))
	sum = crc32.Update(sum, crc32.IEEETable, m.Key)
	return fmt.Appendf(nil, "1 %08x ", crc32.Update(sum, crc32.IEEETable, m.Value))
}

// dropOthersRedrives removes, in place, what a redrive has written and not for this consumer: the
// messages for another group, and its records of progress, which a reader of letters doesn't expect.
func (c *Consumer) dropOthersRedrives(messages []broker.Message) []broker.Message {
	for i := range messages { // DeleteFunc alone would copy every ordinary message
		if len(messages[i].Headers) > 0 && c.passesOver(&messages[i]) {
			return slices.DeleteFunc(messages, func(m broker.Message) bool { return len(m.Headers) > 0 && c.passesOver(&m) })
		}
	}
	return messages
}

// passesOver looks only at the last header, where a redrive puts its own. m must have one.
func (c *Consumer) passesOver(m *broker.Message) bool {
	switch last := &m.Headers[len(m.Headers)-1]; last.Key {
	case headers.Redrive:
		group, valid := bytes.CutPrefix(last.Value, markPrefix(m))
		return valid && c.cfg.Group != "" && string(group) != c.cfg.Group
	case deadLetterHeader:
		_, scanning := c.cfg.From.(recordsFrom)
		return !scanning && bytes.HasPrefix(last.Value, []byte(`{"version":2,"done":`))
	}
	return false
}
