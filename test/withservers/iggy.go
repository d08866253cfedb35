package main

import (
	"context"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/waybill-go/waybill/test/iggyserver"
)

// startIggy starts the servers that the environment has no address for, and
// returns the URLs by variable. stop counts even with an error.
func startIggy(ctx context.Context, dir string) (urls map[string]string, stop func(), err error) {
	var servers []*iggyserver.Server
	stop = func() {
		for _, s := range servers {
			s.Kill()
		}
	}
	start := func(name, program string) (*iggyserver.Server, error) {
		s, err := iggyserver.Start(ctx, filepath.Join(dir, name), iggyserver.Options{Program: program})
		if err == nil {
			servers = append(servers, s)
		}
		return s, err
	}

	urls = givenIggy()
	if _, absent := exec.LookPath(iggyserver.Program); absent == nil && urls[iggyserver.Env] == "" {
		s, err := start("iggy", iggyserver.Program)
		if err != nil {
			return nil, stop, err
		}
		urls[iggyserver.Env], urls[iggyserver.HTTPEnv] = s.URL(), s.HTTPURL()
	}
	if program := os.Getenv(iggyserver.NextProgramEnv); program != "" && urls[iggyserver.NextEnv] == "" {
		s, err := start("iggy-next", program)
		if err != nil {
			return nil, stop, err
		}
		urls[iggyserver.NextEnv] = s.HTTPURL()
	}

	switch {
	case urls[iggyserver.Env] == "":
		log.Printf("*** SKIPPED: IGGY 0.8 IS NOT TESTED: there is no %s on PATH, and no address in $%s ***", iggyserver.Program, iggyserver.Env)
	case urls[iggyserver.HTTPEnv] == "":
		log.Printf("*** SKIPPED: IGGY 0.8 IS NOT TESTED OVER HTTP: there is no address in $%s ***", iggyserver.HTTPEnv)
	}
	if urls[iggyserver.NextEnv] == "" {
		log.Printf("*** SKIPPED: IGGY 0.9 IS NOT TESTED: there is no program in $%s, and no address in $%s ***", iggyserver.NextProgramEnv, iggyserver.NextEnv)
	}
	return urls, stop, nil
}

// givenIggy returns the URLs in the environment. A bare host:port logs in with
// $WAYBILL_USER and $WAYBILL_PASSWORD.
func givenIggy() map[string]string {
	urls := map[string]string{}
	for name, scheme := range map[string]string{iggyserver.Env: "iggy", iggyserver.HTTPEnv: "iggy+http", iggyserver.NextEnv: "iggy+http"} {
		if given := os.Getenv(name); strings.Contains(given, "://") {
			urls[name] = given
		} else if given != "" {
			urls[name] = scheme + "://" + given + "/" + iggyserver.Stream
		}
	}
	return urls
}
