package transport

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/waybill-go/waybill/broker"
)

var (
	// ErrNotOwner says that the connection isn't in the group, or doesn't have the partition.
	ErrNotOwner = errors.New("not this member's partition")
	// ErrBadOffset says that the offset lies past the partition's end.
	ErrBadOffset = errors.New("offset past the end")

	errMalformed = errors.New("malformed reply")
	// errGarbled is a whole reply whose messages aren't. As a refusal, it leaves its connection open.
	errGarbled error = &refusal{text: "the server's log has part of a message"}
	errClosed        = fmt.Errorf("broker %w", broker.ErrClosed)
)

// Iggy's error codes.
const (
	codeNoResource      = 20
	codeStaleClient     = 30
	codeUnauthenticated = 40
	codeNotAccepted     = 58  // Iggy 0.9 only
	codeNotFound        = 404 // HTTP only
	codeNotReady        = 504 // HTTP only
	codeStreamExists    = 1012
	codeNoTopic         = 2010
	codeTopicExists     = 2013
	codeTopicFull       = 3009
	codeNoOffset        = 3021
	codeNotOwner        = 3022
	codeBadChecksum     = 4027
	codeBadOffset       = 4100
	codeNoGroup         = 5000
	codeNoGroupName     = 5003
	codeGroupExists     = 5004
	codeNotMember       = 5006
)

// meanings has the codes with which the server refuses a request before it acts on it.
var meanings = map[error][]int{
	broker.ErrUnavailable:      {codeStaleClient, codeUnauthenticated}, // a new login mends these
	broker.ErrAuth:             {41, 42, 43, 44, 47, 53, 54},
	broker.ErrUnknownTopic:     {codeNoResource, codeNotFound, 1009, 1010, codeNoTopic, 2011},
	broker.ErrUnknownPartition: {3007, 3008},
	broker.ErrTooLarge:         {4017, 4022},
	ErrBadOffset:               {codeBadOffset},
	ErrNotOwner:                {codeNotOwner, codeNoGroup, codeNoGroupName, codeNotMember},
}

// A refusal is an error reply.
type refusal struct {
	code    int
	text    string
	meaning error // may be nil
	// harmless is whether the request certainly changed nothing.
	harmless bool
}

func refusalOf(code int, text string) *refusal {
	r := &refusal{code: code, text: fmt.Sprintf("Iggy error %d, %q", code, text)}
	for meaning, codes := range meanings {
		if slices.Contains(codes, code) {
			r.meaning = meaning
		}
	}
	r.harmless = r.meaning != nil || code == codeTopicFull
	return r
}

func (r *refusal) Error() string {
	if r.meaning == nil {
		return r.text
	}
	return fmt.Sprintf("%v (%s)", r.meaning, r.text)
}

func (r *refusal) Unwrap() error { return r.meaning }

func hasCode(err error, codes ...int) bool {
	r, ok := errors.AsType[*refusal](err)
	return ok && slices.Contains(codes, r.code)
}

// unless returns nil for a refusal with one of the codes, and otherwise err.
func unless(err error, codes ...int) error {
	if hasCode(err, codes...) {
		return nil
	}
	return err
}

// refusedLogin makes ErrAuth of any final answer to a login, such as "not found" for a wrong token.
func refusedLogin(err error) error {
	if r, ok := errors.AsType[*refusal](err); ok && (r.code == codeUnauthenticated || r.code > 0 && !errors.Is(r, broker.ErrUnavailable)) {
		r.meaning = broker.ErrAuth
	}
	return fmt.Errorf("log in: %w", err)
}

// unanswered classifies a failure of the network. ctx is the caller's.
func unanswered(ctx context.Context, err error) error {
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("%w: %w", broker.ErrAuth, err)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	// The cause is kept as text: a time-out of our own must not pass for the caller's deadline.
	return fmt.Errorf("%w: %s", broker.ErrUnavailable, err.Error())
}

// damaged reports whether a poll has failed on the bytes in the server's log, which no request can cause.
func damaged(err error) bool {
	return hasCode(err, codeBadOffset, codeBadChecksum) || errors.Is(err, errGarbled)
}

// outcome marks the failure of a send that may have reached the server.
func outcome(err error) error {
	if r, ok := errors.AsType[*refusal](err); err == nil || ok && r.harmless {
		return err
	}
	return fmt.Errorf("%w: %w", broker.ErrOutcomeUnknown, err)
}

// refusalOfReply trusts a status only as far as a proxy's would be true too: a bare 404 is no missing topic.
func refusalOfReply(status int, body []byte) *refusal {
	var said struct {
		ID   int
		Code string
	}
	r := &refusal{text: fmt.Sprintf("HTTP %d %s", status, http.StatusText(status)), harmless: status < 500}
	if json.Unmarshal(body, &said) == nil && said.ID > 0 {
		r = refusalOf(said.ID, said.Code)
	}
	switch {
	case status == http.StatusUnauthorized:
		r.code, r.meaning, r.harmless = codeUnauthenticated, broker.ErrUnavailable, true
	case status == http.StatusForbidden:
		r.meaning, r.harmless = broker.ErrAuth, true
	case status == http.StatusRequestEntityTooLarge:
		r.meaning, r.harmless = broker.ErrTooLarge, true
	case status == http.StatusTooManyRequests:
		r.meaning, r.harmless = broker.ErrUnavailable, true
	case said.Code == "server_busy" || said.ID == codeNotAccepted:
		r.meaning, r.harmless = broker.ErrUnavailable, true
	case status >= 500:
		r.meaning, r.harmless = broker.ErrUnavailable, false
	}
	return r
}
