package iggy_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"io"
	"math/big"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/iggyserver"
	"github.com/waybill-go/waybill/test/testbed"
)

var record = flag.Bool("record", false, "record the HTTP replies in testdata again, from real servers")

// A recordedRequest is a request that a real server took, and its reply.
type recordedRequest struct {
	Request string
	Status  int
	Reply   string
}

// A replayServer is a server that expects the recorded requests, in order. A reader also
// checks its topic and its log by the clock, so a GET may come again at any time.
type replayServer struct {
	t         *testing.T
	upstream  string // while recording
	mu        sync.Mutex
	exchanges []recordedRequest
	read      map[string]recordedRequest // the latest of each GET
	canary    string                     // likewise the ID of the last message that is read back, as CANARY
	token     string                     // the reader's, which is random, and is in the recording as LOCK
}

var lockToken = regexp.MustCompile(`waybill-lock-v1\.\w+\.(\w+)`)

var canaryID = regexp.MustCompile(`(57617962696c6c31)-(\w{16})`)

func (s *replayServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	body, _ := io.ReadAll(r.Body)
	e := recordedRequest{Request: r.Method + " " + r.RequestURI + " " + string(body), Status: http.StatusTeapot}
	if found := lockToken.FindStringSubmatch(e.Request); found != nil {
		s.token, e.Request = found[1], strings.ReplaceAll(e.Request, found[1], "LOCK")
	}
	if found := canaryID.FindStringSubmatch(e.Request); found != nil {
		number, _ := new(big.Int).SetString(found[1]+found[2], 16)
		s.canary, e.Request = number.String(), strings.Replace(e.Request, found[0], "CANARY", 1)
	}
	switch {
	case s.upstream != "":
		request, _ := http.NewRequest(r.Method, s.upstream+r.RequestURI, bytes.NewReader(body))
		request.Header, request.Close = r.Header, true
		if response, err := new(http.Transport).RoundTrip(request); err == nil {
			defer response.Body.Close()
			reply, _ := io.ReadAll(response.Body)
			e.Status, e.Reply = response.StatusCode, strings.NewReplacer(s.token, "LOCK", s.canary, "CANARY").Replace(string(reply))
		}
		s.exchanges = append(s.exchanges, e)
	case len(s.exchanges) > 0 && s.exchanges[0].Request == e.Request:
		e, s.exchanges = s.exchanges[0], s.exchanges[1:]
		if r.Method == http.MethodGet {
			s.read[e.Request] = e
		}
	case s.read[e.Request].Status != 0:
		e = s.read[e.Request]
	default:
		s.t.Errorf("got %s\nwant %v", e.Request, s.exchanges[:min(len(s.exchanges), 1)])
	}
	w.WriteHeader(e.Status)
	_, _ = io.WriteString(w, strings.NewReplacer("LOCK", s.token, "CANARY", s.canary).Replace(e.Reply))
}

// startReplay returns the URL of a replayServer, and while recording its server.
func startReplay(t *testing.T, env, file string) (url string, server *iggyserver.Server) {
	s := &replayServer{t: t, token: "LOCK", canary: "CANARY", read: map[string]recordedRequest{}}
	if *record {
		server, _ = iggyserver.Own(t, env, iggyserver.Options{})
		s.upstream = "http://" + server.HTTP
	} else {
		expect.OK(t, json.Unmarshal(expect.Must(os.ReadFile(file))(t), &s.exchanges))
	}
	front := httptest.NewServer(s)
	t.Cleanup(func() {
		front.Close()
		if !*record {
			expect.Equal(t, len(s.exchanges), 0)
			return
		}
		var text bytes.Buffer
		encoder := json.NewEncoder(&text)
		encoder.SetEscapeHTML(false)
		encoder.SetIndent("", "\t")
		expect.OK(t, encoder.Encode(s.exchanges))
		expect.OK(t, os.WriteFile(file, regexp.MustCompile(`eyJ[\w-]+\.[\w-]+\.[\w-]+`).ReplaceAll(text.Bytes(), []byte("token")), 0o600))
	})
	return "iggy+http://" + iggyserver.User + ":" + iggyserver.Password + "@" + front.Listener.Addr().String() + "/shop?refresh_interval=1h&session_timeout=1h", server
}

func TestHTTPOnRecordedReplies(t *testing.T) {
	t.Parallel()
	for version, env := range map[string]string{"0.8": iggyserver.HTTPEnv, "0.9": iggyserver.NextEnv} {
		t.Run(version, func(t *testing.T) {
			url, _ := startReplay(t, env, "testdata/http-"+version+".json")
			ctx := expect.Context(t)
			_, err := broker.Open(ctx, editURL(t, url, nil, "token", "wrong"))
			expect.Is(t, err, broker.ErrAuth)
			b := testbed.Open(t, url)
			sendAndRead(t, b, version == "0.9")

			careless := testbed.Open(t, editURL(t, url, nil, "durability", "memory"))
			expect.OK(t, broker.CreateTopic(ctx, careless, broker.Topic{Name: "volatile"}))
			m := &broker.Message{Topic: "volatile", Value: []byte("v")}
			expect.OK(t, send(t, careless, m))
			if err := send(t, b, m); version == "0.9" {
				expect.Is(t, err, errors.ErrUnsupported)
				expect.Says(t, err, "messages_required_to_save=1")
				expect.Equal(t, broker.OutcomeOf(err), broker.NotStored)
			} else {
				expect.OK(t, err)
			}
			expect.Is(t, send(t, b, &broker.Message{Topic: "0"}), errors.ErrUnsupported)
		})
	}
}

// The sender runs through a crash that leaves part of a message, so its next one lands out of reach.
func TestATornLogOnRecordedReplies(t *testing.T) {
	t.Parallel()
	url, server := startReplay(t, iggyserver.HTTPEnv, "testdata/torn-0.8.json")
	ctx, b := expect.Context(t), testbed.Open(t, url)
	expect.OK(t, broker.CreateTopic(ctx, b, broker.Topic{Name: "orders"}))
	testbed.PutValues(t, b, "orders", 0, "a")
	if server != nil {
		admin := adminOf(t, strings.Replace(server.HTTPURL(), iggyserver.Stream, "shop", 1))
		putUnindexed(admin, "orders", 1)
		flush(admin, "orders")
		segment := newestSegment(t, server, admin, "orders")
		server.Kill()
		expect.OK(t, segment.Shorten(entry, 10))
		expect.OK(t, server.Resume(ctx))
	}
	expect.Must(b.Bounds(ctx, "orders"))(t) // or the sender's look-up would race with its next try
	testbed.PutValues(t, b, "orders", 0, "b")
	testbed.PutValues(t, b, "orders", 0, "c")
	var places []string
	for _, m := range testbed.ReadAll(t, b, "orders") {
		places = append(places, m.Place()+" "+string(m.Value))
	}
	expect.Equal(t, places, []string{"orders/0@0 a", "orders/0@2 b", "orders/0@3 c"})
}

func sendAndRead(t *testing.T, b broker.Broker, tellsOffsets bool) {
	ctx, p := expect.Context(t), broker.Partition{Topic: "orders"}
	expect.Is(t, send(t, b, &broker.Message{Topic: p.Topic}), broker.ErrUnknownTopic)
	expect.OK(t, broker.CreateTopic(ctx, b, broker.Topic{Name: p.Topic}))
	expect.Equal(t, expect.Must(b.(broker.TopicLister).Topics(ctx))(t), []string{p.Topic})
	expect.OK(t, b.Commit(ctx, "packers", broker.Offsets{p: 0}))
	expect.Equal(t, expect.Must(b.Committed(ctx, "packers", p.Topic))(t), broker.Offsets{p: 0})

	sent := []broker.Message{
		{Value: []byte{0xff, 0}},
		{Key: []byte("Y1"), Value: []byte("<a/>"), Headers: []broker.Header{{Key: "z", Value: []byte{0xff}}, {Key: "a", Value: []byte("text")}}},
		{Key: []byte{}, Headers: []broker.Header{{Key: "a"}, {Key: "a", Value: []byte{}}}},
	}
	for i := range sent {
		m := &sent[i]
		m.Topic = p.Topic
		expect.OK(t, send(t, b, m))
		expect.Equal(t, m.Offset, map[bool]int64{true: int64(i), false: broker.UnknownOffset}[tellsOffsets])
	}
	bounds := expect.Must(b.Bounds(ctx, p.Topic, "missing"))(t)
	expect.Equal(t, bounds, map[broker.Partition]broker.Bounds{p: {End: 3, Log: broker.Log{ID: bounds[p].Log.ID}}})

	member := subscribe(t, b, inGroup(p.Topic))
	chunk := expect.Must(member.Fetch(ctx, expect.Patience))(t).Chunks[0]
	expect.Equal(t, len(chunk.Messages), len(sent))
	for i, m := range chunk.Messages {
		sent[i].Offset, sent[i].Time = int64(i), m.Time
		expect.Equal(t, m, sent[i])
	}
	chunk.Lease.SetNote("a-note")
	expect.OK(t, member.Commit(ctx, map[*broker.Lease]int64{chunk.Lease: 1}))
	expect.Equal(t, expect.Must(b.(broker.Locator).Checkpoint(ctx, "packers", p.Topic))(t), broker.Checkpoint{
		Positions: broker.Positions{p: {Offset: 1, Log: broker.Log{ID: bounds[p].Log.ID, Epoch: sent[0].Time.UnixMicro()}}},
		Notes:     map[broker.Partition]string{p: "a-note"},
	})
	expect.Equal(t, expect.Must(b.OffsetsAt(ctx, sent[1].Time.Add(time.Microsecond), p.Topic))(t), broker.Offsets{p: 2})
}

func TestAProxysErrorIsNoMissingTopicAndNoRefusal(t *testing.T) {
	t.Parallel()
	for status, want := range map[int]broker.Outcome{404: broker.NotStored, 413: broker.NotStored, 502: broker.Unknown} {
		front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch r.URL.Path {
			case "/users/login":
				_, _ = io.WriteString(w, `{"access_token":{"token":"t"}}`)
			case "/streams/s/topics/orders":
				_, _ = io.WriteString(w, `{"partitions":[{"id":0}]}`)
			default:
				w.WriteHeader(status)
			}
		}))
		t.Cleanup(front.Close)
		b := testbed.Open(t, "iggy+http://u:p@"+front.Listener.Addr().String()+"/s")
		expect.Equal(t, broker.OutcomeOf(send(t, b, &broker.Message{Topic: "orders"})), want)
		_, err := b.Bounds(expect.Context(t), "other")
		expect.Says(t, err, http.StatusText(status))
	}
}
