package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/waybill-go/waybill/internal/testbed/iggyserver"
)

// An index has an entry for each message, with the length of the log up to its end.
const indexEntrySize, indexLengthAt = 16, 4

// repaired restarts Iggy as docs/iggy.md says to. Killed between writing a batch
// and its index, 0.8.0 would otherwise leave that partition unreadable.
type repaired struct{ *iggyserver.Server }

func (s repaired) Resume(ctx context.Context) error {
	segments, err := filepath.Glob(filepath.Join(s.Dir, "data/streams/*/topics/*/partitions/*/*.log"))
	for _, segment := range segments {
		err = errors.Join(err, cutToIndex(segment))
	}
	if err != nil {
		return err
	}
	return s.Server.Resume(ctx)
}

func indexOf(segment string) string { return strings.TrimSuffix(segment, ".log") + ".index" }

func cutToIndex(segment string) error {
	index, err := os.ReadFile(indexOf(segment))
	if err != nil && !errors.Is(err, os.ErrNotExist) { // the kill came between creating the two
		return err
	}
	var length int64
	if whole := len(index) / indexEntrySize * indexEntrySize; whole > 0 {
		length = int64(binary.LittleEndian.Uint32(index[whole-indexEntrySize+indexLengthAt:]))
	}
	info, err := os.Stat(segment)
	if err != nil || info.Size() <= length {
		return err
	}
	log.Printf("iggy: cutting %d bytes that the index lacks from %s", info.Size()-length, segment)
	return os.Truncate(segment, length)
}

// topicFiles is the folder of a topic.
type topicFiles string

type segment struct {
	path  string
	start int64
}

// segments returns at least one, and the oldest first.
func (dir topicFiles) segments(partition int32) (segments []segment, err error) {
	paths, _ := filepath.Glob(fmt.Sprintf("%s/partitions/%d/*.log", dir, partition)) // a bad pattern finds none
	if len(paths) == 0 {
		return nil, fmt.Errorf("%s has no segment of partition %d", dir, partition)
	}
	for _, path := range paths {
		start, err := strconv.ParseInt(strings.TrimSuffix(filepath.Base(path), ".log"), 10, 64)
		if err != nil {
			return nil, err
		}
		segments = append(segments, segment{path, start})
	}
	return segments, nil
}

// truncate cuts the indexes so that the partition ends at the offset. Resume cuts the logs to them.
func (dir topicFiles) truncate(partition int32, end int64) error {
	segments, err := dir.segments(partition)
	if err != nil {
		return err
	}
	last := len(segments) - 1
	for ; last > 0 && segments[last].start >= end; last-- {
		err = errors.Join(err, os.Remove(segments[last].path), os.Remove(indexOf(segments[last].path)))
	}
	return errors.Join(err, os.Truncate(indexOf(segments[last].path), (end-segments[last].start)*indexEntrySize))
}
