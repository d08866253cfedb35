package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/waybill-go/waybill/test/expect"
)

func TestTheCommandsThatReadTakeAConsumerOfAServicesFile(t *testing.T) {
	s := newShell(t)
	s.put(order("1"), order("2"))
	s.file("s", fmt.Sprintf("senders: {Out: {topic: a, broker: %q}}\nconsumers: {In: {topics: %s, group: %[2]s, broker: %[1]q}}", s.url, s.topic))
	s.url = ""
	const service = " --services s --service In"

	s.file("rows", s.exits(0, "only --group moves a group", "consume --format jsonl --max 1"+service))
	s.expect(s.ok("await --xpath /Order[@No=2]"+service), "offset", "1")
	s.expect(s.ok("lag --format jsonl"+service), "lag", "2")
	s.ok("commit --group $T rows" + service)
	s.expect(s.ok("lag --format jsonl"+service), "lag", "1")

	s.exits(1, `"Out" is not a consumer`, "consume --services s --service Out")
	s.exits(2, "needs --service", "lag --services s")
	listed := s.ok("config --services s --format jsonl")
	expect.Equal(t, strings.Contains(listed, `{"scope":"In","key":"group","value":"`+s.topic+`","source":"s:2"`), true)
}
