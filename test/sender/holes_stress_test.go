package sender_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/faultnet"
	"github.com/waybill-go/waybill/test/iggyserver"
	"github.com/waybill-go/waybill/test/kafkagotest"
	"github.com/waybill-go/waybill/test/testbed"
)

// A streamer sends numbers on a few keys, and stops at the first failure that it can know of.
type streamer struct {
	*sender.Sender
	prefix string
	suffix func(n int) []byte // what to add to a value
}

const streamKeys, streamLength = 3, 3000

func (s *streamer) message(n int) sender.Message {
	return sender.Message{Key: fmt.Append(nil, s.prefix, n%streamKeys), Value: append(fmt.Append(nil, n/streamKeys, " "), s.suffix(n)...)}
}

// stopFromCallback streams until a failure's callback cancels the context, which it does after delay.
func stopFromCallback(delay time.Duration) func(context.Context, *streamer) {
	return func(ctx context.Context, s *streamer) {
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		for n := range streamLength {
			err := s.SendAsync(ctx, s.message(n), func(_ sender.Receipt, err error) {
				if err != nil && ctx.Err() == nil {
					time.Sleep(delay)
					stop()
				}
			})
			if err != nil {
				return
			}
		}
	}
}

var waysToStream = map[string]func(ctx context.Context, s *streamer){
	"callback":      stopFromCallback(0),
	"slow callback": stopFromCallback(20 * time.Millisecond),
	"flush": func(ctx context.Context, s *streamer) {
		for n := 0; n < streamLength && s.SendAsync(ctx, s.message(n), nil) == nil; {
			n++
		}
	},
	"batch": func(ctx context.Context, s *streamer) {
		batch := make([]sender.Message, streamLength)
		for n := range batch {
			batch[n] = s.message(n)
		}
		_, _ = s.SendBatch(ctx, batch) // the log is what counts
	},
}

// A fault sets up a failure, and returns the bytes to add to the message that is to meet it.
type fault func(network *faultnet.Net, mark string) []byte

func refuse(*faultnet.Net, string) []byte { return make([]byte, 60_000) }

func loseReply(network *faultnet.Net, mark string) []byte {
	network.LoseReplyTo([]byte(mark))
	return []byte(mark)
}

func cut(network *faultnet.Net, _ string) []byte {
	network.Down()
	time.AfterFunc(10*time.Millisecond, network.Heal)
	return nil
}

func TestACallerThatStopsAtItsFirstFailureLeavesNoHole(t *testing.T) {
	t.Parallel()
	kafka := testbed.KafkaURL(t)
	for name, url := range map[string]string{
		"kafka": kafka, "without idempotence": kafka + "?disable_idempotence=true", "kafkago": kafkagotest.URL(kafka),
	} {
		t.Run(name, func(t *testing.T) {
			b, network := kafkagotest.FaultyEither(t, url)
			topic := testbed.Topic(t, b, 2)
			testbed.Admin(t, kafka).LimitMessages(topic, 50_000)
			streamUnderFaults(t, b, network, topic, refuse, loseReply, cut)
		})
	}
	for _, env := range []string{iggyserver.Env, iggyserver.HTTPEnv} {
		t.Run(env, func(t *testing.T) {
			b, network := iggyserver.Faulty(t, expect.Env(t, env))
			streamUnderFaults(t, b, network, testbed.Topic(t, b, 2), loseReply, cut)
		})
	}
}

func streamUnderFaults(t *testing.T, b broker.Broker, network *faultnet.Net, topic string, faults ...fault) {
	ctx := expect.Context(t)
	for i, fault := range faults {
		for way, stream := range waysToStream {
			s := &streamer{prefix: fmt.Sprint(way, i, "-")}
			at := rand.N(streamLength / 2)
			s.suffix = func(n int) []byte {
				if n != at {
					return nil
				}
				return fault(network, "fatal "+s.prefix)
			}
			s.Sender = expect.Must(sender.New(b, sender.Config{Topic: topic, MaxQueuedMessages: 500}))(t)
			stream(ctx, s)
			_ = s.Flush(ctx) // it reports the fault
			expect.Eventually(t, "the key works again", func() bool {
				_, err := s.Send(ctx, keyed(fmt.Sprint(s.prefix, at%streamKeys), "again"))
				return err == nil
			})
			expect.OK(t, s.Close(ctx))
		}
	}
	next := map[string]int{}
	for _, m := range testbed.ReadAll(t, b, topic) {
		number, _, numbered := strings.Cut(string(m.Value), " ")
		if !numbered {
			continue
		}
		if number != strconv.Itoa(next[string(m.Key)]) {
			t.Fatalf("key %s has %s where %d belongs", m.Key, number, next[string(m.Key)])
		}
		next[string(m.Key)]++
	}
}
