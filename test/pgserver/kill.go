package pgserver

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/waybill-go/waybill/internal/wait"
)

// Crash ends the server and its processes with SIGKILL, and starts it again after down. It needs Unix.
func (s *Server) Crash(ctx context.Context, down time.Duration) error {
	if err := s.kill(ctx); err != nil {
		return err
	}
	// The server refuses to start while a process that was too young to be listed is still on its way out.
	var err error
	for range 5 {
		if err := wait.Sleep(ctx, down); err != nil {
			return err
		}
		if err = s.Resume(ctx); err == nil {
			break
		}
		down = time.Second
	}
	return err
}

// kill asks the server for its processes, as each is in a process group of its own.
func (s *Server) kill(ctx context.Context) error {
	conn, err := pgx.Connect(ctx, s.URL())
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	// While it is paused it starts no child and reaps none, so no id passes to a stranger.
	if err := s.process.Pause(); err != nil {
		return err
	}
	rows, _ := conn.Query(ctx, "SELECT pid FROM pg_stat_activity") // CollectRows has the error
	children, err := pgx.CollectRows(rows, pgx.RowTo[int])
	if err != nil {
		return errors.Join(err, s.process.Continue())
	}
	for _, pid := range children {
		if child, err := os.FindProcess(pid); err == nil {
			_ = child.Kill() // it fails if the child has ended
		}
	}
	s.process.Kill()
	s.process = nil
	return nil
}

// Dir is the folder with the server's data and its log.
func (s *Server) Dir() string { return s.dir }
