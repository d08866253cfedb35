package await

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/waybill-go/waybill/broker"
)

const cursorVersion = 2

// A Cursor is how far a wait has read: no message before it can be the match. Store its
// text, and pass it to Wait.From after a restart. The zero Cursor means "from now on".
type Cursor struct {
	positions broker.Positions // a partition without an entry is newer, and read from its beginning
}

// cursorText is the stored form: per topic, the next offset of each partition in
// order. Version 2 adds the logs.
type cursorText struct {
	Version int                `json:"version"`
	Offsets map[string][]int64 `json:"offsets"`
	Logs    map[string]logText `json:"logs,omitempty"`
}

type logText struct {
	ID     string  `json:"id"`
	Epochs []int64 `json:"epochs"`
}

// IsZero reports whether c is the zero Cursor.
func (c Cursor) IsZero() bool { return c.positions == nil }

// MarshalText returns the cursor as one line of JSON, and the zero Cursor as nothing.
func (c Cursor) MarshalText() ([]byte, error) {
	if c.IsZero() {
		return nil, nil
	}
	text := cursorText{1, map[string][]int64{}, map[string]logText{}}
	// put appends value at index id, after zeros for any partitions that are missing.
	put := func(list []int64, id int32, value int64) []int64 {
		return append(append(list, make([]int64, int(id)-len(list))...), value)
	}
	for _, p := range slices.SortedFunc(maps.Keys(c.positions), broker.Partition.Compare) {
		at := c.positions[p]
		text.Offsets[p.Topic] = put(text.Offsets[p.Topic], p.ID, at.Offset)
		if at.Log != (broker.Log{}) {
			text.Version = cursorVersion
			text.Logs[p.Topic] = logText{at.Log.ID, put(text.Logs[p.Topic].Epochs, p.ID, at.Log.Epoch)}
		}
	}
	return json.Marshal(text)
}

// UnmarshalText reads what MarshalText wrote, in this or any earlier release.
func (c *Cursor) UnmarshalText(data []byte) error {
	if len(data) == 0 {
		*c = Cursor{}
		return nil
	}
	var text cursorText
	if err := json.Unmarshal(data, &text); err != nil {
		return fmt.Errorf("cursor: %w", err)
	}
	if text.Version < 1 || text.Version > cursorVersion {
		return fmt.Errorf("cursor has format version %d, and this release reads 1 to %d", text.Version, cursorVersion)
	}
	positions := broker.Positions{}
	for topic, nexts := range text.Offsets {
		log := text.Logs[topic]
		for id, next := range nexts {
			at := broker.Position{Offset: next}
			if id < len(log.Epochs) {
				at.Log = broker.Log{ID: log.ID, Epoch: log.Epochs[id]}
			}
			if min(at.Offset, at.Log.Epoch) < 0 {
				return errors.New("cursor has a negative offset or epoch")
			}
			positions[broker.Partition{Topic: topic, ID: int32(id)}] = at
		}
	}
	c.positions = positions
	return nil
}
