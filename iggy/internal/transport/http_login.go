package transport

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/waybill-go/waybill/internal/wait"
)

// maxLoginAge is when a login is renewed, well within the hour that it lasts by default.
const maxLoginAge = 10 * time.Minute

// A login is an access token.
type login struct {
	token      string
	issued     time.Time
	generation int64
	rejected   atomic.Bool // whether the server has refused it
}

func (l *login) usable() bool {
	return l != nil && !l.rejected.Load() && time.Since(l.issued) < maxLoginAge
}

// A sharedLogin is the one login that all HTTP connections of a Pool use. Each login costs the server
// a password hash, and on Iggy 0.9 one of a few thousand sessions until it is logged out.
type sharedLogin struct {
	mu       wait.Mutex // held while logging in or out
	current  atomic.Pointer[login]
	previous *login // not logged out yet, as a running request may still use it
}

// logIn gives the connection the shared login, and renews that first if need be.
func (c *httpConn) logIn(ctx context.Context) error {
	shared := c.shared
	c.login = shared.current.Load()
	if c.login.usable() {
		return nil
	}
	return shared.mu.Do(ctx, func() error {
		old := shared.current.Load()
		c.login = old
		if old.usable() {
			return nil
		}
		c.logOut(ctx, shared.previous)
		shared.previous = nil
		fresh, err := c.newLogin(ctx)
		c.login = fresh
		if err == nil {
			shared.previous = shared.current.Swap(fresh)
		}
		return err
	})
}

func (c *httpConn) newLogin(ctx context.Context) (*login, error) {
	s := c.server
	r := post("/users/login", object{"username": s.User, "password": s.Password})
	if s.Token != "" {
		r = post("/personal-access-tokens/login", object{"token": s.Token})
	}
	var reply struct {
		Access struct{ Token string } `json:"access_token"`
	}
	c.login = nil
	if err := c.roundTrip(ctx, r, &reply); err != nil {
		return nil, loginError(err)
	}
	if reply.Access.Token == "" {
		return nil, loginError(errMalformed)
	}
	return &login{token: reply.Access.Token, issued: time.Now(), generation: s.generation.Add(1)}, nil
}

// logOut ends a login, on Iggy 0.9 only. Iggy 0.8 keeps nothing for a login. A logout would make it
// rewrite its file of revoked tokens in place, and it doesn't start again after a crash in that write.
func (c *httpConn) logOut(ctx context.Context, l *login) {
	if l == nil || l.rejected.Load() || !c.server.isV09.Load() {
		return
	}
	c.login = l
	_ = c.roundTrip(ctx, &request{method: http.MethodDelete, path: "/users/logout"}, nil) // if this fails, the login expires by itself
}

// close logs out, on a connection of its own.
func (shared *sharedLogin) close(ctx context.Context, s *Server) {
	c := &httpConn{server: s, shared: shared, mustRedial: true}
	defer c.abort()
	_ = shared.mu.Do(ctx, func() error {
		c.logOut(ctx, shared.current.Swap(nil))
		c.logOut(ctx, shared.previous)
		shared.previous = nil
		return nil
	})
}
