package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/waybill-go/waybill/test/chaos/check"
	"github.com/waybill-go/waybill/test/iggyserver"
)

func startIggy(ctx context.Context, dir string, changesLog bool) (*servers, error) {
	options := iggyserver.Options{Program: iggyserver.Program}
	if changesLog { // Iggy deletes only whole segments
		options.Env = []string{"IGGY_SYSTEM_SEGMENT_SIZE=16KiB"}
	}
	server, err := iggyserver.Start(ctx, dir, options)
	if err != nil {
		return nil, err
	}
	admin := &iggyAdmin{server: server}
	if err := admin.createToken(ctx); err != nil {
		server.Kill()
		return nil, err
	}
	torn := &tornServer{Server: server}
	s := &servers{nodes: []*node{{newTarget("server"), torn}}, admin: admin, keepsUncommitted: true}
	s.beforeBackend = func(scheme string) { torn.partialMessages = scheme == "iggy" }
	rest := "/" + iggyserver.Stream + "?session_timeout=3s&request_timeout=3s&delivery_timeout=4s&token=" + url.QueryEscape(admin.token)
	unsafe := &unsafeSetting{"durability=memory", killBroker, check.Lost}
	s.backends = []*backend{
		{servers: s, scheme: "iggy", url: "iggy://" + server.TCP + rest, unsafe: unsafe},
		{servers: s, scheme: "iggy+http", url: "iggy+http://" + server.HTTP + rest, unsafe: unsafe},
	}
	return s, nil
}

// An iggyAdmin uses the server's HTTP API.
type iggyAdmin struct {
	server *iggyserver.Server
	token  string
}

type fields map[string]any

// request decodes the response into reply, unless that is nil.
func (a *iggyAdmin) request(ctx context.Context, session, method, path string, body fields, reply any) error {
	encoded, err := json.Marshal(body)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, method, "http://"+a.server.HTTP+path, bytes.NewReader(encoded))
	if err != nil {
		return err
	}
	request.Close = true // the server may be killed before the next
	request.Header = http.Header{"Content-Type": {"application/json"}, "Authorization": {"Bearer " + session}}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%s %s: %s: %s", method, path, response.Status, text)
	}
	if err != nil || reply == nil {
		return err
	}
	return json.Unmarshal(text, reply)
}

// call logs in each time, as a restart voids a session.
func (a *iggyAdmin) call(ctx context.Context, method, path string, body fields, reply any) error {
	login, credentials := "/personal-access-tokens/login", fields{"token": a.token}
	if a.token == "" {
		login, credentials = "/users/login", fields{"username": iggyserver.User, "password": iggyserver.Password}
	}
	var session struct {
		Access struct{ Token string } `json:"access_token"`
	}
	if err := a.request(ctx, "", http.MethodPost, login, credentials, &session); err != nil {
		return err
	}
	return a.request(ctx, session.Access.Token, method, path, body, reply)
}

// createToken makes a personal access token. The server stands still while it hashes
// a password, so with those, clients that reconnect together would starve the run.
func (a *iggyAdmin) createToken(ctx context.Context) error {
	const day = 24 * 60 * 60 * 1e6 // in microseconds
	var reply struct{ Token string }
	err := a.call(ctx, http.MethodPost, "/personal-access-tokens", fields{"name": "chaos", "expiry": int64(day)}, &reply)
	a.token = reply.Token
	return err
}

const iggyStream = "/streams/" + iggyserver.Stream

func iggyTopic(name string) string { return iggyStream + "/topics/" + name }

// describe returns the topic's folder, and its number of partitions.
func (a *iggyAdmin) describe(ctx context.Context, name string) (topicFiles, int, error) {
	var stream, topic struct {
		ID         int
		Partitions int `json:"partitions_count"`
	}
	if err := a.call(ctx, http.MethodGet, iggyStream, nil, &stream); err != nil {
		return topicFiles{}, 0, err
	}
	err := a.call(ctx, http.MethodGet, iggyTopic(name), nil, &topic)
	return topicFiles{a.server, stream.ID, topic.ID}, topic.Partitions, err
}

func (a *iggyAdmin) deleteRecords(ctx context.Context, topic string, below map[int32]int64) (map[int32]int64, error) {
	files, _, err := a.describe(ctx, topic)
	if err != nil {
		return nil, err
	}
	firsts := map[int32]int64{}
	for partition, offset := range below {
		before, err := files.segments(partition)
		if err != nil {
			return nil, err
		}
		count := 0
		for count+1 < len(before) && before[count+1].Start <= offset {
			count++
		}
		if count == 0 {
			continue
		}
		path := fmt.Sprintf("%s/partitions/%d?segments_count=%d", iggyTopic(topic), partition, count)
		if err := a.call(ctx, http.MethodDelete, path, nil, nil); err != nil {
			return nil, err
		}
		after, err := files.segments(partition)
		if err != nil {
			return nil, err
		}
		if after[0].Start > before[0].Start {
			firsts[partition] = after[0].Start
		}
	}
	return firsts, nil
}

func (a *iggyAdmin) truncate(ctx context.Context, topic string, from map[int32]int64) (map[int32]int64, error) {
	files, _, err := a.describe(ctx, topic)
	if err != nil {
		return nil, err
	}
	a.server.Kill()
	for partition, offset := range from {
		if err := files.truncate(partition, offset); err != nil {
			return nil, err
		}
	}
	return from, a.server.Resume(ctx)
}

func (a *iggyAdmin) deleteTopic(ctx context.Context, topic string) error {
	return a.call(ctx, http.MethodDelete, iggyTopic(topic), nil, nil)
}

func (a *iggyAdmin) purge(ctx context.Context, topic string) error {
	return a.call(ctx, http.MethodDelete, iggyTopic(topic)+"/purge", nil, nil)
}

func (a *iggyAdmin) growTo(ctx context.Context, topic string, partitions int) error {
	_, present, err := a.describe(ctx, topic)
	if err != nil {
		return err
	}
	return a.call(ctx, http.MethodPost, iggyTopic(topic)+"/partitions", fields{"partitions_count": partitions - present}, nil)
}
