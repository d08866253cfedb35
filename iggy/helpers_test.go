package iggy_test

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/iggy"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/iggyserver"
	"github.com/waybill-go/waybill/test/testbed"
)

type object = map[string]any

// An admin does, over HTTP, what Waybill doesn't.
type admin struct {
	t              *testing.T
	client         *http.Client
	origin, bearer string
	stream         string // the path of the URL's stream
}

func adminOf(t *testing.T, url string) *admin {
	cfg := iggyserver.ConfigOf(t, url)
	a := &admin{t: t, origin: "http://" + cfg.Address, stream: "/streams/" + cfg.Stream}
	a.client = &http.Client{Transport: &http.Transport{TLSClientConfig: cfg.TLS, DisableKeepAlives: true}}
	if cfg.TLS != nil {
		a.origin = "https://" + cfg.Address
	}
	var login struct {
		Access struct{ Token string } `json:"access_token"`
	}
	a.do("POST", "/users/login", object{"username": cfg.User, "password": cfg.Password}, &login)
	a.bearer = login.Access.Token
	return a
}

// adminFor returns the admin of the shared server behind one of testbed's variables.
func adminFor(t *testing.T, env string) *admin {
	if env == iggyserver.Env {
		env = iggyserver.HTTPEnv
	}
	return adminOf(t, expect.Env(t, env))
}

// request returns the status and the body of the reply.
func (a *admin) request(method, path string, body object) (int, []byte) {
	t := a.t
	t.Helper()
	text := bytes.NewReader(expect.Must(json.Marshal(body))(t))
	request := expect.Must(http.NewRequestWithContext(expect.Context(t), method, a.origin+path, text))(t)
	request.Header = http.Header{"Content-Type": {"application/json"}, "Authorization": {"Bearer " + a.bearer}}
	response, err := a.client.Do(request)
	expect.OK(t, err)
	defer response.Body.Close()
	return response.StatusCode, expect.Must(io.ReadAll(response.Body))(t)
}

// do makes a request that must succeed, and decodes its JSON into reply, unless that is nil.
func (a *admin) do(method, path string, body object, reply any) {
	a.t.Helper()
	status, answer := a.request(method, path, body)
	if status >= 300 {
		a.t.Fatalf("%s %s: %d %s", method, path, status, answer)
	}
	if reply != nil {
		expect.OK(a.t, json.Unmarshal(answer, reply))
	}
}

// in returns the same admin for a subtest.
func (a *admin) in(t *testing.T) *admin {
	other := *a
	other.t = t
	return &other
}

func (a *admin) topic(name string) string { return a.stream + "/topics/" + name }

// marks returns the names of the topic's consumer groups that begin with prefix.
func (a *admin) marks(topic, prefix string) (names []string) {
	var groups []struct{ Name string }
	a.do("GET", a.topic(topic)+"/consumer-groups", nil, &groups)
	for _, group := range groups {
		if strings.HasPrefix(group.Name, prefix) {
			names = append(names, group.Name)
		}
	}
	slices.Sort(names)
	return names
}

// purge returns once the topic is empty, which on Iggy 0.9 is a moment after the reply.
func (a *admin) purge(topic string) {
	a.do("DELETE", a.topic(topic)+"/purge", nil, nil)
	var details struct{ Partitions []struct{ ID int } }
	a.do("GET", a.topic(topic), nil, &details)
	for _, p := range details.Partitions {
		expect.Eventually(a.t, "the purge", func() bool {
			var page struct{ Messages []object }
			a.do("GET", fmt.Sprintf("%s/messages?consumer_id=0&partition_id=%d&kind=offset&value=0&count=1", a.topic(topic), p.ID), nil, &page)
			return len(page.Messages) == 0
		})
	}
}

// remake deletes a topic and creates it again.
func (a *admin) remake(b broker.Broker, topic string, partitions int) {
	a.do("DELETE", a.topic(topic), nil, nil)
	expect.OK(a.t, broker.CreateTopic(expect.Context(a.t), b, broker.Topic{Name: topic, Partitions: partitions}))
}

// onTheWire returns a payload as a request to url holds it.
func onTheWire(t *testing.T, url string, payload []byte) []byte {
	if iggyserver.ConfigOf(t, url).Transport == iggy.HTTP {
		return base64.StdEncoding.AppendEncode(nil, payload)
	}
	return payload
}

// send returns the result of one message.
func send(t *testing.T, b broker.Broker, m *broker.Message) error {
	t.Helper()
	result := make(chan error, 1)
	b.Produce(m, broker.Route{}, func(err error) { result <- err })
	return expect.Receive(t, result)
}

// A testReader is a reader, and what it has read.
type testReader struct {
	broker.Reader
	t      *testing.T
	values []string
	leases []*broker.Lease

	assigned bool
	gaps     [][2]int64 // as reported
	unread   [][2]int64 // as failed with
}

func subscribe(t *testing.T, b broker.Broker, sub broker.Subscription) *testReader {
	t.Helper()
	return &testReader{t: t, Reader: testbed.Closing(t, expect.Must(b.Subscribe(expect.Context(t), sub))(t))}
}

// until fetches, through any outage, until done holds.
func (r *testReader) until(what string, done func() bool) {
	r.t.Helper()
	expect.Eventually(r.t, what, func() bool {
		fetched, err := r.Fetch(r.t.Context(), time.Second)
		if gap, ok := errors.AsType[*broker.GapError](err); ok {
			r.unread = append(r.unread, [2]int64{gap.From, gap.To})
		} else if !errors.Is(err, broker.ErrUnavailable) {
			expect.OK(r.t, err)
		}
		for _, gap := range fetched.Gaps {
			r.gaps = append(r.gaps, [2]int64{gap.From, gap.To})
		}
		r.leases, r.assigned = append(r.leases, fetched.Granted...), fetched.Assigned
		for _, chunk := range fetched.Chunks {
			r.values = append(r.values, testbed.Values(chunk.Messages)...)
		}
		return done()
	})
}

// expect checks that exactly these values come next.
func (r *testReader) expect(values ...string) {
	r.t.Helper()
	r.until(fmt.Sprint("reading ", values), func() bool { return len(r.values) >= len(values) })
	expect.Equal(r.t, r.values, values)
	r.values = nil
}

// fetchFor goes on fetching for a while.
func (r *testReader) fetchFor(d time.Duration) {
	r.t.Helper()
	start := time.Now()
	r.until("time passing", func() bool { return time.Since(start) > d })
}

// expectGaps checks the gaps so far, and the errors that they were.
func (r *testReader) expectGaps(gaps, unread [][2]int64) {
	r.t.Helper()
	r.until(fmt.Sprint("the gaps ", gaps), func() bool { return len(r.gaps) >= len(gaps) })
	expect.Equal(r.t, r.gaps, gaps)
	expect.Equal(r.t, r.unread, unread)
	r.gaps, r.unread = nil, nil
}

// live returns the leases that last.
func (r *testReader) live() []*broker.Lease {
	return slices.DeleteFunc(slices.Clone(r.leases), (*broker.Lease).Revoked)
}

// commit commits under the newest lease.
func (r *testReader) commit(next int64) error {
	return r.Commit(expect.Context(r.t), map[*broker.Lease]int64{r.leases[len(r.leases)-1]: next})
}

func inGroup(topic string) broker.Subscription {
	return broker.Subscription{Topics: []string{topic}, Group: "packers"}
}

func withoutGroup(topic string) broker.Subscription {
	return broker.Subscription{Topics: []string{topic}}
}
