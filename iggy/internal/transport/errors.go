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
	// errPartialMessage is for a complete reply that ends inside a message. It is a serverError so
	// that the connection stays open.
	errPartialMessage error = &serverError{text: "the server's log has part of a message"}
	errClosed               = fmt.Errorf("broker %w", broker.ErrClosed)
)

// Iggy's error codes.
const (
	codeDisconnected    = 8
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
	codeShardGone       = 11001
)

// codeNameBusy is the value of an HTTP reply's "code" field when the server is overloaded.
const codeNameBusy = "server_busy"

// codesBySentinel maps our errors to the codes with which the server refuses a request before it acts
// on it.
var codesBySentinel = map[error][]int{
	broker.ErrUnavailable:      {codeStaleClient, codeUnauthenticated}, // a new login fixes these
	broker.ErrAuth:             {41, 42, 43, 44, 47, 53, 54},
	broker.ErrUnknownTopic:     {codeNoResource, codeNotFound, 1009, 1010, codeNoTopic, 2011},
	broker.ErrUnknownPartition: {3007, 3008},
	broker.ErrTooLarge:         {4017, 4022},
	ErrBadOffset:               {codeBadOffset},
	ErrNotOwner:                {codeNotOwner, codeNoGroup, codeNoGroupName, codeNotMember},
}

// A serverError is an error that the server replied with, as opposed to a failure of the network.
type serverError struct {
	code     int
	text     string
	sentinel error // what errors.Is finds; may be nil
	// notApplied is whether the request certainly changed nothing.
	notApplied bool
}

func newServerError(code int, text string) *serverError {
	e := &serverError{code: code, text: fmt.Sprintf("Iggy error %d, %q", code, text)}
	for sentinel, codes := range codesBySentinel {
		if slices.Contains(codes, code) {
			e.sentinel = sentinel
		}
	}
	e.notApplied = e.sentinel != nil || code == codeTopicFull
	if code == codeDisconnected || code == codeShardGone { // the server is shutting down, perhaps in mid-request
		e.sentinel = broker.ErrUnavailable
	}
	return e
}

func (e *serverError) Error() string {
	if e.sentinel == nil {
		return e.text
	}
	return fmt.Sprintf("%v (%s)", e.sentinel, e.text)
}

func (e *serverError) Unwrap() error { return e.sentinel }

func hasCode(err error, codes ...int) bool {
	e, ok := errors.AsType[*serverError](err)
	return ok && slices.Contains(codes, e.code)
}

// ignoreCodes returns nil for a serverError with one of the codes, and otherwise err.
func ignoreCodes(err error, codes ...int) error {
	if hasCode(err, codes...) {
		return nil
	}
	return err
}

// loginError turns any definite refusal of a login into ErrAuth, such as "not found" for a wrong
// token.
func loginError(err error) error {
	if e, ok := errors.AsType[*serverError](err); ok && (e.code == codeUnauthenticated || e.code > 0 && !errors.Is(e, broker.ErrUnavailable)) {
		e.sentinel = broker.ErrAuth
	}
	return fmt.Errorf("log in: %w", err)
}

// networkError classifies the failure of a request that got no reply. ctx is the caller's.
func networkError(ctx context.Context, err error) error {
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("%w: %w", broker.ErrAuth, err)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	// The cause isn't wrapped, so that our own timeout doesn't look like the caller's deadline.
	return fmt.Errorf("%w: %s", broker.ErrUnavailable, err.Error())
}

// isLogDamage reports whether a poll failed because of the bytes in the server's log. No request can
// cause these errors.
func isLogDamage(err error) bool {
	return hasCode(err, codeBadOffset, codeBadChecksum) || errors.Is(err, errPartialMessage)
}

// sendError adds ErrOutcomeUnknown to the error of a send that was written, unless the server
// certainly didn't apply it.
func sendError(err error) error {
	if e, ok := errors.AsType[*serverError](err); err == nil || ok && e.notApplied {
		return err
	}
	return fmt.Errorf("%w: %w", broker.ErrOutcomeUnknown, err)
}

// httpError classifies an HTTP error reply. The reply may be a proxy's, so a status alone counts only
// where it would be true of a proxy too. A bare 404, for example, doesn't mean a missing topic.
func httpError(status int, body []byte) *serverError {
	var reply struct {
		ID   int
		Code string
	}
	e := &serverError{text: fmt.Sprintf("HTTP %d %s", status, http.StatusText(status)), notApplied: status < 500}
	if json.Unmarshal(body, &reply) == nil && reply.ID > 0 {
		e = newServerError(reply.ID, reply.Code)
	}
	switch {
	case status == http.StatusUnauthorized:
		e.code, e.sentinel, e.notApplied = codeUnauthenticated, broker.ErrUnavailable, true
	case status == http.StatusForbidden:
		e.sentinel, e.notApplied = broker.ErrAuth, true
	case status == http.StatusRequestEntityTooLarge:
		e.sentinel, e.notApplied = broker.ErrTooLarge, true
	case status == http.StatusTooManyRequests, reply.Code == codeNameBusy, reply.ID == codeNotAccepted:
		e.sentinel, e.notApplied = broker.ErrUnavailable, true
	case status >= 500:
		e.sentinel, e.notApplied = broker.ErrUnavailable, false
	}
	return e
}
