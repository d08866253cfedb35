package main

import (
	"context"
	"os"
	"sync"

	"github.com/waybill-go/waybill/test/registryserver"
)

// startRegistry starts the schema registry aside, if the environment has its jars and
// no address for it. await returns its variables once it answers.
func startRegistry(ctx context.Context, dir string) (await func() (env []string, err error), stop func()) {
	if os.Getenv(registryserver.Env) != "" || os.Getenv(registryserver.LibsEnv) == "" {
		return func() ([]string, error) { return nil, nil }, func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	start := sync.OnceValues(func() (*registryserver.Server, error) { return registryserver.Start(ctx, dir) })
	go start() //nolint:errcheck // await gets the error
	await = func() ([]string, error) {
		s, err := start()
		if err != nil {
			return nil, err
		}
		return []string{registryserver.Env + "=" + s.URL()}, nil
	}
	return await, func() {
		cancel()
		if s, err := start(); err == nil {
			s.Kill()
		}
	}
}
