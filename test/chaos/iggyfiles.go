package main

import (
	"context"
	"encoding/binary"
	"errors"
	"log"
	"math/rand/v2"
	"os"
	"time"

	"github.com/waybill-go/waybill/test/iggyserver"
)

// A tornServer restarts Iggy as if each kill had come between a batch and its index, as few do by themselves.
type tornServer struct {
	*iggyserver.Server
	// partialMessages allows part of a message. Over HTTP that is a gap if a sender is cut off at the wrong moment.
	partialMessages bool
}

func (s *tornServer) Resume(ctx context.Context) error {
	segments, err := s.NewestSegments()
	torn := 0
	for _, segment := range segments {
		if rand.N(2) == 0 {
			err, torn = errors.Join(err, s.tear(segment)), torn+1
		}
	}
	if err != nil {
		return err
	}
	log.Printf("iggy: tearing the logs of %d partitions", torn)
	return s.Server.Resume(ctx)
}

// tear adds up to three messages to a log, and none to its index. They have no checksum, and no reader must get them.
func (s *tornServer) tear(segment iggyserver.Segment) error {
	const headerSize, offsetAt, timeAt, payloadLengthAt = 64, 24, 32, 52
	end, length, err := segment.End()
	if err != nil || length == 0 { // there the first would have an offset to itself
		return err
	}
	file, err := os.OpenFile(segment.Log, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || info.Size() > length { // it is torn already
		return err
	}
	var batch []byte
	now := time.Now().UnixMicro()
	for i := range 1 + rand.N(int64(3)) {
		message := make([]byte, headerSize+1+rand.N(2000))
		binary.LittleEndian.PutUint64(message[offsetAt:], uint64(end+i))
		binary.LittleEndian.PutUint64(message[timeAt:], uint64(now))
		binary.LittleEndian.PutUint32(message[payloadLengthAt:], uint32(len(message)-headerSize))
		batch = append(batch, message...)
	}
	if s.partialMessages && rand.N(2) == 0 {
		batch = batch[:1+rand.N(len(batch))]
	}
	_, err = file.Write(batch)
	return err
}

// topicFiles names the folder of a topic.
type topicFiles struct {
	server        *iggyserver.Server
	stream, topic int
}

func (f topicFiles) segments(partition int32) ([]iggyserver.Segment, error) {
	return f.server.Segments(f.stream, f.topic, partition)
}

// truncate makes the partition end at the offset.
func (f topicFiles) truncate(partition int32, end int64) error {
	segments, err := f.segments(partition)
	if err != nil {
		return err
	}
	last := len(segments) - 1
	for ; last > 0 && segments[last].Start >= end; last-- {
		err = errors.Join(err, os.Remove(segments[last].Log), os.Remove(segments[last].Index))
	}
	return errors.Join(err, segments[last].Truncate(end))
}
