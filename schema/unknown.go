package schema

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/wait"
)

// This file tells a schema that doesn't exist, which fails its messages, from a registry that has
// yet to learn it or has lost it, which is waited for.

// replicaLag is how far one of a registry's servers may be behind the one that has taken a schema.
const replicaLag = 3 * time.Second

// An unknownError is broker.ErrUnknownSchema, with when the registry was asked.
type unknownError struct {
	error
	asked time.Time
}

func (u unknownError) Unwrap() error { return u.error }

// schemaOf returns the schema of a message, and waits for a server that may be behind.
func (r *Registry) schemaOf(ctx context.Context, id schemaID, written time.Time) (*compiled, error) {
	for {
		c, err := r.schemas.get(ctx, id)
		if err == nil || !mayLag(err, written) {
			return c, err
		}
		if err := wait.Sleep(ctx, retryAfter/4); err != nil {
			return nil, err
		}
	}
}

// mayLag reports whether err says no more than that a new message's schema wasn't known at once.
// A timestamp that is far ahead says nothing, and waiting for it would stop the partition.
func mayLag(err error, written time.Time) bool {
	unknown, ok := errors.AsType[unknownError](err)
	return ok && unknown.asked.Sub(written) < replicaLag && time.Until(written) < replicaLag
}

// loadChecked is load, but doesn't believe a registry that is empty, or also lacks the newest schema that it has given.
func (r *Registry) loadChecked(ctx context.Context, id schemaID) (*compiled, error) {
	asked, newest := time.Now(), r.newest.Load()
	c, err := r.load(ctx, id)
	for err == nil && id.number > newest && !r.newest.CompareAndSwap(newest, id.number) {
		newest = r.newest.Load()
	}
	if !errors.Is(err, broker.ErrUnknownSchema) {
		return c, err
	}
	if _, failure := r.checks.refresh(ctx, newest); failure != nil {
		return nil, fmt.Errorf("%s: %w", err.Error(), failure)
	}
	return nil, unknownError{err, asked}
}

// checkHas returns an outage if the registry lacks a schema that it had, or for 0 if it has none at all.
func (c *client) checkHas(ctx context.Context, id int32) (none struct{}, err error) {
	if id > 0 {
		if _, err = c.schema(ctx, fmt.Sprint("/schemas/ids/", id)); errors.Is(err, broker.ErrUnknownSchema) {
			err = outage(fmt.Sprintf("the registry has also lost schema %d; restore it, or restart if that was deleted on purpose", id))
		}
		return none, err
	}
	var subjects []string
	// A login may lack the right to list, and then this says nothing.
	if err := c.do(ctx, http.MethodGet, "/subjects?limit=1", nil, &subjects); err == nil && len(subjects) == 0 {
		return none, outage("the registry has no subjects at all; check its URL, or restore it")
	}
	return none, nil
}
