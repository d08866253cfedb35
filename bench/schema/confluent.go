package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strconv"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"

	"github.com/waybill-go/waybill/bench/internal/ratio"
	"github.com/waybill-go/waybill/bench/internal/rig"
	"github.com/waybill-go/waybill/bench/schema/orderpb"
)

var confluentPeer = rig.NewPeerModule("schema/confluent")

// confluent decodes each order, in a process of its own, and compares the field.
// into is "map", "struct" or "dynamicpb".
func (t *topic) confluent(into, field string) ratio.Side {
	var values [][]byte
	for _, m := range t.messages {
		values = append(values, m.Value)
	}
	job := rig.Must(json.Marshal(map[string]any{
		"Registry": t.registryURL, "Into": into, "Values": values, "Field": field, "Want": orderNo(wanted), "Index": wanted,
		"Descriptor": rig.Must(proto.Marshal(protodesc.ToFileDescriptorProto(orderpb.File_order_proto))),
	}))
	return ratio.Side{Name: "confluent-kafka-go, " + into, Run: func() (float64, error) {
		cmd := exec.Command(confluentPeer.Program())
		cmd.Stdin, cmd.Stderr = bytes.NewReader(job), os.Stderr
		out, err := cmd.Output()
		if err != nil {
			return 0, fmt.Errorf("run the peer: %w", err)
		}
		return strconv.ParseFloat(string(bytes.TrimSpace(out)), 64)
	}}
}
