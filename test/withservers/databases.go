package main

import (
	"context"
	"errors"
	"log"
	"os"
	"os/exec"

	"github.com/waybill-go/waybill/test/mysqlserver"
	"github.com/waybill-go/waybill/test/pgserver"
)

// startDatabases starts the servers that the environment has no address for, and
// returns their variables. stop counts even with an error.
func startDatabases(ctx context.Context) (env []string, stop func(), err error) {
	var closers []func()
	stop = func() {
		for _, closeServer := range closers {
			closeServer()
		}
	}
	if os.Getenv(pgserver.Env) == "" {
		if s, err := pgserver.Start(ctx); err == nil {
			env, closers = append(env, pgserver.Env+"="+s.URL()), append(closers, s.Close)
		} else if !maySkip("PostgreSQL", err) {
			return nil, stop, err
		}
	}
	for _, product := range []mysqlserver.Product{mysqlserver.MySQL, mysqlserver.MariaDB} {
		if os.Getenv(product.Env) != "" {
			continue
		}
		if s, err := product.Start(ctx); err == nil {
			env, closers = append(env, product.Env+"="+s.Source()), append(closers, s.Close)
		} else if !maySkip(product.Name, err) {
			return nil, stop, err
		}
	}
	return env, stop, nil
}

// maySkip reports, also to the user, whether a server isn't installed and this isn't CI.
func maySkip(name string, err error) bool {
	if !errors.Is(err, exec.ErrNotFound) || os.Getenv("CI") != "" {
		return false
	}
	log.Printf("*** SKIPPED: %s IS NOT TESTED: %v ***", name, err)
	return true
}
