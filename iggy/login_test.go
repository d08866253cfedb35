package iggy_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/iggyserver"
	"github.com/waybill-go/waybill/test/testbed"
)

// The server has room for two sessions, and gives one to each login that writes.
func TestManyRunsDoNotUseUpTheSessionsOfIggyNext(t *testing.T) {
	t.Parallel()
	_, url := iggyserver.Own(t, iggyserver.NextEnv, iggyserver.Options{Env: []string{"IGGY_METADATA_CLIENTS_TABLE_MAX=4"}})
	ctx, url := expect.Context(t), editURL(t, url, nil, "delivery_timeout", "10s")
	for run := range 8 {
		b, topic := testbed.Open(t, url), fmt.Sprint("run-", run)
		expect.OK(t, broker.CreateTopic(ctx, b, broker.Topic{Name: topic, Partitions: 8}))
		var messages []broker.Message
		for id := range int32(8 * (run % 2)) { // every other run only creates its topic
			messages = append(messages, testbed.Messages(topic, id, testbed.Numbers(0, 20)...)...)
		}
		testbed.Put(t, b, messages...)
		expect.OK(t, b.Close(ctx))
	}
}

func TestConnectionsShareALoginThatCloseEnds(t *testing.T) {
	t.Parallel()
	for options, wantEnded := range map[string][]string{`,"options":{}`: {"Bearer 2"}, "": nil} {
		var (
			logins, valid atomic.Int32
			together      sync.WaitGroup
			ended         []string
		)
		front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch bearer := r.Header.Get("Authorization"); {
			case strings.HasSuffix(r.URL.Path, "/login"):
				valid.Store(logins.Add(1))
				fmt.Fprintf(w, `{"access_token":{"token":"%d"}}`, valid.Load())
			case bearer != fmt.Sprint("Bearer ", valid.Load()):
				w.WriteHeader(http.StatusUnauthorized)
			case r.Method == http.MethodDelete && r.URL.Path == "/users/logout":
				ended = append(ended, bearer)
			case strings.HasSuffix(r.URL.Path, "/consumer-groups"):
				fmt.Fprint(w, `[{"name":"waybill-topic-v1.0"}]`)
			default:
				together.Done()
				together.Wait() // so that each request has a connection of its own
				fmt.Fprintf(w, `{"partitions":[{"id":0}]%s}`, options)
			}
		}))
		b := testbed.Open(t, "iggy+http://u:p@"+front.Listener.Addr().String()+"/s")
		for restarts := range int32(2) {
			const connections = 8
			together.Add(connections)
			var results []<-chan error
			for range connections {
				results = append(results, expect.Go(func() error { _, err := b.Bounds(t.Context(), "orders"); return err }))
			}
			for _, result := range results {
				expect.OK(t, expect.Receive(t, result))
			}
			expect.Equal(t, logins.Load(), restarts+1)
			if restarts == 0 {
				valid.Store(0)
			}
		}
		for range 2 {
			expect.OK(t, b.Close(expect.Context(t)))
		}
		front.Close()
		expect.Equal(t, ended, wantEnded)
	}
}
