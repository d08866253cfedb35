package main

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"

	"github.com/apache/iggy/foreign/go/client/tcp"
	iggcon "github.com/apache/iggy/foreign/go/contracts"

	"github.com/waybill-go/waybill/bench/internal/rig"
	"github.com/waybill-go/waybill/iggy"
)

// batchBytes is the size of the peer's requests and polls.
const batchBytes = 1 << 20

// A peer is the official client, with a second connection for the flush that it lacks.
type peer struct {
	client  *tcp.IggyTcpClient
	flusher net.Conn
	stream  iggcon.Identifier
}

func id(name string) iggcon.Identifier { return rig.Must(iggcon.NewIdentifier(name)) }

func dial(cfg iggy.Config) (p *peer, err error) {
	p = &peer{stream: id(cfg.Stream)}
	if p.flusher, err = net.Dial("tcp", cfg.Address); err != nil {
		return nil, err
	}
	if p.client, err = tcp.NewIggyTcpClient(tcp.WithServerAddress(cfg.Address)); err != nil {
		return nil, err
	}
	if _, err := p.client.LoginUser(cfg.User, cfg.Password); err != nil {
		return nil, err
	}
	const login = 38
	return p, p.command(login, fmt.Appendf(nil, "%c%s%c%s%s", len(cfg.User), cfg.User, len(cfg.Password), cfg.Password, make([]byte, 8)))
}

func (p *peer) command(code uint32, request []byte) error {
	le := binary.LittleEndian
	if _, err := p.flusher.Write(append(le.AppendUint32(le.AppendUint32(nil, uint32(4+len(request))), code), request...)); err != nil {
		return err
	}
	var reply struct{ Status, Length uint32 }
	if err := binary.Read(p.flusher, le, &reply); err != nil {
		return err
	}
	if reply.Status != 0 {
		return fmt.Errorf("command %d: error %d", code, reply.Status)
	}
	_, err := io.CopyN(io.Discard, p.flusher, int64(reply.Length))
	return err
}

func (p *peer) flush(topic iggcon.Identifier, partition uint32) error {
	const flush, noFsync = 102, 0
	request := binary.LittleEndian.AppendUint32(rig.Must(iggcon.MarshalIdentifiers(p.stream, topic)), partition)
	return p.command(flush, append(request, noFsync))
}

func (p *peer) remove(topic string) { rig.OK(p.client.DeleteTopic(p.stream, id(topic))) }

// sendByKey needs a request for each message. homes has each key's partition,
// which it flushes before it counts the message as stored. Without homes it
// flushes only at the end, and until then can vouch for none.
func (p *peer) sendByKey(homes []uint32) func(string, load) error {
	return func(name string, l load) error {
		topic := id(name)
		for i := range l.n {
			key, value := l.at(i)
			message := []iggcon.IggyMessage{rig.Must(iggcon.NewIggyMessage(value))}
			err := p.client.SendMessages(p.stream, topic, rig.Must(iggcon.EntityIdBytes(key)), message)
			if err == nil && homes != nil {
				err = p.flush(topic, homes[i%len(homes)])
			}
			if err != nil {
				return err
			}
		}
		for partition := range uint32(rig.Partitions) {
			if err := p.flush(topic, partition); err != nil {
				return err
			}
		}
		return nil
	}
}

// sendBatches fills the partitions in turn. It neither hashes the keys nor stores them.
func (p *peer) sendBatches(name string, l load) error {
	topic, size := id(name), batchBytes/len(l.values[0])
	batch := make([]iggcon.IggyMessage, 0, size)
	for i := range l.n {
		_, value := l.at(i)
		batch = append(batch, rig.Must(iggcon.NewIggyMessage(value)))
		if len(batch) < size && i < l.n-1 {
			continue
		}
		partition := uint32(i / size % rig.Partitions)
		if err := p.client.SendMessages(p.stream, topic, iggcon.PartitionId(partition), batch); err != nil {
			return err
		}
		if err := p.flush(topic, partition); err != nil {
			return err
		}
		batch = batch[:0]
	}
	return nil
}

// consume polls each partition by offset, and commits at its end.
func (p *peer) consume(name string, l load, joined func()) (bytes int, err error) {
	topic, group := id(name), rig.Name()
	rig.Must(p.client.CreateConsumerGroup(p.stream, topic, group))
	rig.OK(p.client.JoinConsumerGroup(p.stream, topic, id(group)))
	joined()
	member, count := iggcon.NewGroupConsumer(id(group)), uint32(batchBytes/len(l.values[0]))
	for partition := range uint32(rig.Partitions) {
		for next, end := uint64(0), uint64(1); next < end; {
			polled, err := p.client.PollMessages(p.stream, topic, member, iggcon.OffsetPollingStrategy(next), count, false, &partition)
			if err != nil {
				return 0, err
			}
			for i := range polled.Messages {
				bytes += len(polled.Messages[i].Payload)
			}
			next, end = next+uint64(len(polled.Messages)), polled.CurrentOffset+1
			if next == end {
				rig.OK(p.client.StoreConsumerOffset(member, p.stream, topic, next-1, &partition))
			}
		}
	}
	return bytes, nil
}
