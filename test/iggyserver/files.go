package iggyserver

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// An index of Iggy 0.8 has an entry for each message, with the length of the log up to its end.
const (
	IndexEntrySize = 16
	indexLengthAt  = 4
)

// A Segment is a log file and its index file. Change them only while the server is down.
type Segment struct {
	Log, Index string
	Start      int64
}

// Segments returns a partition's segments, oldest first, and fails if it has none. stream and topic
// are the server's numeric ids.
func (s *Server) Segments(stream, topic int, partition int32) ([]Segment, error) {
	return segmentsIn(fmt.Sprintf("%s/data/streams/%d/topics/%d/partitions/%d", s.Dir, stream, topic, partition))
}

// NewestSegments returns the newest segment of every partition.
func (s *Server) NewestSegments() (newest []Segment, err error) {
	dirs, _ := filepath.Glob(s.Dir + "/data/streams/*/topics/*/partitions/*")
	for _, dir := range dirs {
		segments, err := segmentsIn(dir)
		if err != nil {
			return nil, err
		}
		newest = append(newest, segments[len(segments)-1])
	}
	return newest, nil
}

func segmentsIn(dir string) (segments []Segment, err error) {
	paths, _ := filepath.Glob(dir + "/*.log") // a bad pattern finds none
	if len(paths) == 0 {
		return nil, fmt.Errorf("%s has no segment", dir)
	}
	for _, path := range paths {
		stem := strings.TrimSuffix(path, ".log")
		start, err := strconv.ParseInt(filepath.Base(stem), 10, 64)
		if err != nil {
			return nil, err
		}
		segments = append(segments, Segment{path, stem + ".index", start})
	}
	return segments, nil
}

// End returns the offset after the last in an index of Iggy 0.8, and the length of the log up to there.
func (s Segment) End() (offset, length int64, err error) {
	index, err := os.ReadFile(s.Index)
	if errors.Is(err, os.ErrNotExist) { // the server was killed between creating the log and the index
		return s.Start, 0, nil
	}
	if err != nil || len(index) < IndexEntrySize {
		return s.Start, 0, err
	}
	offset, length = s.entry(index[len(index)-IndexEntrySize:])
	return offset + 1, length, nil
}

func (s Segment) entry(data []byte) (offset, length int64) {
	return s.Start + int64(binary.LittleEndian.Uint32(data)), int64(binary.LittleEndian.Uint32(data[indexLengthAt:]))
}

// Truncate cuts both files of Iggy 0.8 so that they end before an offset.
func (s Segment) Truncate(end int64) error {
	index, err := os.ReadFile(s.Index)
	if err != nil {
		return err
	}
	var size, length int64
	for entry := range slices.Chunk(index, IndexEntrySize) {
		if offset, upTo := s.entry(entry); offset < end {
			size, length = size+IndexEntrySize, upTo
		}
	}
	return errors.Join(os.Truncate(s.Index, size), os.Truncate(s.Log, length))
}

// Shorten takes bytes off the ends of the index and the log.
func (s Segment) Shorten(index, log int64) error {
	for path, n := range map[string]int64{s.Index: index, s.Log: log} {
		info, err := os.Stat(path)
		if err == nil {
			err = os.Truncate(path, max(info.Size()-n, 0))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
