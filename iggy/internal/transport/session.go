package transport

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
)

// A session is one HTTP connection. An http.Client would repeat a
// flush on a new connection by itself, and follow a redirect with the password.
type session struct {
	server *Server
	conn   atomic.Pointer[socket]
	in     *bufio.Reader
	// parted is set when a reply was the connection's last, as a proxy's is now and then.
	parted bool

	logins *logins
	login  *login // as of the last request, so that a flush can't pass under a newer one than its send
}

// dialHTTP connects, and logs in unless another connection has.
func dialHTTP(ctx context.Context, s *Server, shared *logins) (*session, error) {
	h := &session{server: s, logins: shared}
	err := h.connect(ctx)
	if err == nil {
		err = h.logIn(ctx)
	}
	if err != nil {
		h.cut()
		return nil, err
	}
	return h, nil
}

func (h *session) rest() bool { return !h.parted && h.conn.Load().rest() }

// wake gives up a connection whose login is stale, as a send doesn't log in.
func (h *session) wake() bool { return h.conn.Load().wake() && h.login.usable() }

func (h *session) era() int64 { return max(h.conn.Load().born, h.login.era) }

func (h *session) cut() {
	if conn := h.conn.Load(); conn != nil {
		conn.cut()
	}
}

func (h *session) connect(ctx context.Context) error {
	k, err := h.server.connect(ctx)
	if err != nil {
		return unanswered(ctx, err)
	}
	h.cut()
	h.conn.Store(k)
	h.in, h.parted = bufio.NewReader(k.conn), false
	return nil
}

type object = map[string]any

func marshal(value object) []byte {
	body, _ := json.Marshal(value) // strings and numbers can't fail
	return body
}

type request struct {
	method, path string
	body         []byte
	sameLogin    bool // whether it must fail rather than log in again
	begun        bool // whether some of the last try may have been written
}

// do makes the request, and logs in again if the token has run out.
func (h *session) do(ctx context.Context, r *request, reply any) error {
	if r.sameLogin {
		return h.roundTrip(ctx, r, reply)
	}
	if h.login.usable() {
		if err := h.roundTrip(ctx, r, reply); !hasCode(err, codeUnauthenticated) {
			return err
		}
	}
	r.begun = false
	if err := h.logIn(ctx); err != nil {
		return err
	}
	return h.roundTrip(ctx, r, reply)
}

// maxDiscard is how much of an unwanted reply is read to keep its connection. One message sent over HTTP is less.
const maxDiscard = 4 << 20

// drained drops the rest of a body, and reports whether that was little enough.
func drained(body io.Reader) bool {
	_, err := io.CopyN(io.Discard, body, maxDiscard+1)
	return errors.Is(err, io.EOF)
}

var replies = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func (h *session) roundTrip(ctx context.Context, r *request, reply any) error {
	if h.parted {
		if err := h.connect(ctx); err != nil {
			return err
		}
	}
	origin := url.URL{Scheme: "http", Host: h.server.Address}
	req, err := http.NewRequestWithContext(ctx, r.method, origin.String()+r.path, bytes.NewReader(r.body))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	if h.login != nil {
		req.Header.Set("Authorization", "Bearer "+h.login.bearer)
	}
	var (
		k            = h.conn.Load()
		status       int
		page, polled = reply.(*pageReader)
		buffer       = replies.Get().(*bytes.Buffer)
	)
	defer replies.Put(buffer)
	buffer.Reset()
	err = k.exchange(ctx, h.server.Timeout, func() error {
		r.begun = true
		// A server that refuses a request can hang up before it has all of it, and still say why.
		cutShort := req.Write(k.conn) != nil
		response, err := http.ReadResponse(h.in, req) //nolint:bodyclose // that would read it to its end
		if err != nil {
			return err
		}
		status = response.StatusCode
		h.parted = response.Close || cutShort || status >= 300 && len(r.body) > 0
		if !polled || status >= 300 {
			_, err = buffer.ReadFrom(response.Body)
			return err
		}
		if err := page.read(response.Body, response.ContentLength, buffer); err != nil {
			return err
		}
		if response.ContentLength > int64(buffer.Len()+maxDiscard) || !drained(response.Body) {
			h.parted = true
			k.cut()
		}
		return nil
	})
	body := buffer.Bytes()
	switch {
	case err != nil:
		return err
	case status >= 300:
		if status == http.StatusUnauthorized && h.login != nil {
			h.login.void.Store(true)
		}
		return refusalOfReply(status, body)
	case polled:
		return page.err
	case reply == nil || len(body) == 0 && status == http.StatusCreated:
		return nil
	case json.Unmarshal(body, reply) != nil: // its text could quote a payload
		return errMalformed
	}
	return nil
}
