package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"time"

	"go.opentelemetry.io/otel/propagation"
)

// maxOrderBytes leaves room for the key and headers within Kafka's default limit.
const maxOrderBytes = 1_000_000

type api struct{ *orders }

func routes(o *orders) http.Handler {
	a, mux := api{o}, http.NewServeMux()
	mux.HandleFunc("POST /orders", a.post)
	mux.HandleFunc("GET /orders/{no}", a.get)
	mux.HandleFunc("GET /ready", a.ready)
	// Even on loopback, a page in a browser could otherwise post an order.
	return http.NewCrossOriginProtection().Handler(mux)
}

func (a api) post(w http.ResponseWriter, r *http.Request) {
	document, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxOrderBytes))
	if err != nil {
		fail(w, fmt.Errorf("%w: %w", errInvalid, err))
		return
	}
	ctx := propagation.TraceContext{}.Extract(r.Context(), propagation.HeaderCarrier(r.Header))
	placed, isNew, err := a.place(ctx, document)
	if err != nil {
		fail(w, err)
		return
	}
	w.Header().Set("Location", "/orders/"+url.PathEscape(placed.No))
	if isNew {
		respond(w, http.StatusCreated, placed)
	} else {
		respond(w, http.StatusOK, placed)
	}
}

func (a api) get(w http.ResponseWriter, r *http.Request) {
	found, err := order{}, errNotFound
	if no := r.PathValue("no"); orderNumber.MatchString(no) {
		found, err = a.db.get(r.Context(), no)
	}
	if err != nil {
		fail(w, err)
		return
	}
	respond(w, http.StatusOK, found)
}

func (a api) ready(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), 2*time.Second)
	defer cancel()
	status := http.StatusOK
	health := a.db.waits.Health() // its Err would also count a replica that stands by
	parts := map[string]bool{"database": a.db.PingContext(ctx) == nil, "broker": health.LastPoll.After(health.LastErrorAt)}
	if !parts["database"] || !parts["broker"] {
		status = http.StatusServiceUnavailable
	}
	respond(w, status, parts)
}

// fail tells a client its own mistakes, and only the log ours.
func fail(w http.ResponseWriter, err error) {
	status, text := 0, err.Error()
	switch _, tooLarge := errors.AsType[*http.MaxBytesError](err); {
	case tooLarge:
		status, text = http.StatusRequestEntityTooLarge, fmt.Sprintf("an order can have %d bytes", maxOrderBytes)
	case errors.Is(err, errInvalid):
		status = http.StatusBadRequest
	case errors.Is(err, errNotFound):
		status = http.StatusNotFound
	case errors.Is(err, errConflict):
		status = http.StatusConflict
	default:
		slog.Error("a request failed", "error", err)
		status, text = http.StatusServiceUnavailable, "not available just now; it is safe to repeat the request"
	}
	respond(w, status, map[string]string{"error": text})
}

func respond(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(body) // it fails only if the client has gone
}

// serveHTTP serves until ctx ends, and then lets the running requests finish.
func serveHTTP(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &http.Server{Handler: handler, ReadTimeout: 30 * time.Second, WriteTimeout: time.Minute}
	defer server.Close()
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		shut(server.Shutdown)
		return nil
	}
}
