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

// An httpConn is a Conn over one HTTP connection. It doesn't use an http.Client, which would silently
// repeat a flush on a new connection, and follow a redirect with the password.
type httpConn struct {
	server *Server
	conn   atomic.Pointer[socket]
	in     *bufio.Reader
	// mustRedial is set when the connection can't take another request. Proxies close connections now
	// and then.
	mustRedial bool

	shared *sharedLogin
	// login is the login of the last request. A flush must use that of its send, because a newer one
	// could hide a restart.
	login *login
}

// dialHTTP connects, and logs in unless another connection already has.
func dialHTTP(ctx context.Context, s *Server, shared *sharedLogin) (*httpConn, error) {
	c := &httpConn{server: s, shared: shared}
	err := c.connect(ctx)
	if err == nil {
		err = c.logIn(ctx)
	}
	if err != nil {
		c.abort()
		return nil, err
	}
	return c, nil
}

func (c *httpConn) startIdle() bool { return !c.mustRedial && c.conn.Load().startIdle() }

// endIdle also gives up a connection whose login is too old, because a send never logs in.
func (c *httpConn) endIdle() bool { return c.conn.Load().endIdle() && c.login.usable() }

func (c *httpConn) generation() int64 { return max(c.conn.Load().dialGeneration, c.login.generation) }

func (c *httpConn) abort() {
	if conn := c.conn.Load(); conn != nil {
		conn.abort()
	}
}

func (c *httpConn) connect(ctx context.Context) error {
	sock, err := c.server.connect(ctx)
	if err != nil {
		return networkError(ctx, err)
	}
	c.abort()
	c.conn.Store(sock)
	c.in, c.mustRedial = bufio.NewReader(sock.conn), false
	return nil
}

type object = map[string]any

func marshal(value object) []byte {
	body, _ := json.Marshal(value) // strings and numbers can't fail
	return body
}

// A request is one call of the HTTP API.
type request struct {
	method, path string
	body         []byte
	sameLogin    bool // whether it must fail rather than log in again
	written      bool // whether any of the last attempt may have reached the server
}

// do makes the request, and logs in again if the token has expired.
func (c *httpConn) do(ctx context.Context, r *request, reply any) error {
	if r.sameLogin {
		return c.roundTrip(ctx, r, reply)
	}
	if c.login.usable() {
		if err := c.roundTrip(ctx, r, reply); !hasCode(err, codeUnauthenticated) {
			return err
		}
	}
	r.written = false
	if err := c.logIn(ctx); err != nil {
		return err
	}
	return c.roundTrip(ctx, r, reply)
}

// maxDiscard is how much of an unwanted reply is read in order to keep its connection. Any message
// that was sent over HTTP is smaller.
const maxDiscard = 4 << 20

// drain drops the rest of a body, and reports whether it ended within maxDiscard.
func drain(body io.Reader) bool {
	_, err := io.CopyN(io.Discard, body, maxDiscard+1)
	return errors.Is(err, io.EOF)
}

var replyBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// roundTrip makes the request once. It decodes the JSON into reply, which may be nil. A *pageReader
// reads the body itself.
func (c *httpConn) roundTrip(ctx context.Context, r *request, reply any) error {
	if c.mustRedial {
		if err := c.connect(ctx); err != nil {
			return err
		}
	}
	origin := url.URL{Scheme: "http", Host: c.server.Address}
	req, err := http.NewRequestWithContext(ctx, r.method, origin.String()+r.path, bytes.NewReader(r.body))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	if c.login != nil {
		req.Header.Set("Authorization", "Bearer "+c.login.token)
	}
	var (
		sock         = c.conn.Load()
		status       int
		page, isPoll = reply.(*pageReader)
		buffer       = replyBuffers.Get().(*bytes.Buffer)
	)
	defer replyBuffers.Put(buffer)
	buffer.Reset()
	err = sock.exchange(ctx, c.server.Timeout, func() error {
		r.written = true
		// A server that refuses a request may close the connection before it has read all of it, and
		// still send a reply.
		writeFailed := req.Write(sock.conn) != nil
		response, err := http.ReadResponse(c.in, req) //nolint:bodyclose // that would read it to its end
		if err != nil {
			return err
		}
		status = response.StatusCode
		c.mustRedial = response.Close || writeFailed || status >= 300 && len(r.body) > 0
		if !isPoll || status >= 300 {
			_, err = buffer.ReadFrom(response.Body)
			return err
		}
		if err := page.read(response.Body, response.ContentLength, buffer); err != nil {
			return err
		}
		if response.ContentLength > int64(buffer.Len()+maxDiscard) || !drain(response.Body) {
			c.mustRedial = true
			sock.abort()
		}
		return nil
	})
	body := buffer.Bytes()
	switch {
	case err != nil:
		return err
	case status >= 300:
		if status == http.StatusUnauthorized && c.login != nil {
			c.login.rejected.Store(true)
		}
		return httpError(status, body)
	case isPoll:
		return page.err
	case reply == nil || len(body) == 0 && status == http.StatusCreated:
		return nil
	case json.Unmarshal(body, reply) != nil: // the decoder's error could quote a payload
		return errMalformed
	}
	return nil
}
