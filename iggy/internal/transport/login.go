package transport

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/waybill-go/waybill/internal/wait"
)

// tokenAge is when a login is renewed, well within the hour that it lasts by default.
const tokenAge = 10 * time.Minute

// A login is an access token.
type login struct {
	bearer string
	since  time.Time
	era    int64
	void   atomic.Bool // whether the server has refused it
}

func (l *login) usable() bool { return l != nil && !l.void.Load() && time.Since(l.since) < tokenAge }

// logins has the one login that all HTTP connections share. Each costs the server a
// password hash, and on Iggy 0.9 one of a few thousand sessions until it is ended.
type logins struct {
	turn    wait.Mutex // guards the changes
	current atomic.Pointer[login]
	former  *login // which a running request may still use
}

// logIn gives the connection the shared login, and makes that if need be.
func (h *session) logIn(ctx context.Context) error {
	shared := h.logins
	if h.login = shared.current.Load(); h.login.usable() {
		return nil
	}
	return shared.turn.Do(ctx, func() error {
		old := shared.current.Load()
		if h.login = old; old.usable() {
			return nil
		}
		h.logOut(ctx, shared.former)
		shared.former = nil
		fresh, err := h.newLogin(ctx)
		if h.login = fresh; err == nil {
			shared.former = shared.current.Swap(fresh)
		}
		return err
	})
}

func (h *session) newLogin(ctx context.Context) (*login, error) {
	s := h.server
	r := post("/users/login", object{"username": s.User, "password": s.Password})
	if s.Token != "" {
		r = post("/personal-access-tokens/login", object{"token": s.Token})
	}
	var reply struct {
		Access struct{ Token string } `json:"access_token"`
	}
	h.login = nil
	if err := h.roundTrip(ctx, r, &reply); err != nil {
		return nil, refusedLogin(err)
	}
	if reply.Access.Token == "" {
		return nil, refusedLogin(errMalformed)
	}
	return &login{bearer: reply.Access.Token, since: time.Now(), era: s.era.Add(1)}, nil
}

// logOut ends a login on Iggy 0.9. Iggy 0.8 keeps nothing for a login. It would rewrite
// its file of revoked tokens in place, and doesn't start again if a crash tears that.
func (h *session) logOut(ctx context.Context, l *login) {
	if l == nil || l.void.Load() || !h.server.next.Load() {
		return
	}
	h.login = l
	_ = h.roundTrip(ctx, &request{method: http.MethodDelete, path: "/users/logout"}, nil) // or else it expires
}

// end logs out, on a connection of its own.
func (shared *logins) end(ctx context.Context, s *Server) {
	h := &session{server: s, logins: shared, parted: true}
	defer h.cut()
	_ = shared.turn.Do(ctx, func() error {
		h.logOut(ctx, shared.current.Swap(nil))
		h.logOut(ctx, shared.former)
		shared.former = nil
		return nil
	})
}
