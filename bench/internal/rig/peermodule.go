package rig

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"sync"
)

// A PeerModule is a program in a module of its own, for a peer that pins old versions.
type PeerModule struct {
	// Fetch downloads what the build needs. A module proxy may refuse that.
	Fetch func() error
	// Program builds it once, and returns its path.
	Program func() string
}

// NewPeerModule takes a path from the folder bench, where make bench runs the benchmarks.
func NewPeerModule(dir string) PeerModule {
	goCommand := func(command string, args ...string) error {
		if out, err := exec.Command("go", append([]string{"-C", dir, command}, args...)...).CombinedOutput(); err != nil {
			return fmt.Errorf("go %s in %s: %w\n%s", command, dir, err, out)
		}
		return nil
	}
	return PeerModule{
		Fetch: sync.OnceValue(func() error { return goCommand("list", "-deps", "-f={{/* nothing */}}") }),
		Program: sync.OnceValue(func() string {
			program := Must(filepath.Abs("../bin/bench/" + filepath.Base(dir)))
			OK(goCommand("build", "-o", program))
			return program
		}),
	}
}
