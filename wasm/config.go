package wasm

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"time"
)

// Config says how to load and confine a module. The zero Config is safe: a
// limit that is zero has its default, and none can be turned off.
type Config struct {
	// Logger receives what the module writes, a record per line: standard
	// output at level Info and standard error at Warn. Nil is slog.Default().
	Logger *slog.Logger
	// SHA256, in hexadecimal, pins the module: any other is refused.
	SHA256 string
	// CacheDir keeps compiled modules for later loads. What is in it runs
	// unchecked, so only this program's user may write there.
	CacheDir string

	// Timeout is the time for one message, or for starting an instance. Default 1 s.
	Timeout time.Duration
	// MaxInstances is how many calls run at once; others wait. Default 2.
	MaxInstances int
	// MaxMemoryBytes is the memory of one instance. The host may spend a quarter
	// as much on a named field, or on a value as JSON. Default 64 MiB.
	MaxMemoryBytes int
	// MaxCallDepth is the depth of the call stack. Each frame counts as one level, plus one for
	// about every 256 instructions and locals of its function. Default 10,000.
	MaxCallDepth int
	// MaxTableEntries is the size of all tables and element segments together. Default 100,000.
	MaxTableEntries int
	// MaxLocals limits the local variables of each function, and also the module's global
	// variables. Default 2,000.
	MaxLocals int
	// MaxModuleBytes is the size of the module. Default 16 MiB.
	MaxModuleBytes int
	// MaxComplexity bounds an estimate of the memory that compiling the module
	// takes, in units of about 100 bytes. Default 1,700,000.
	MaxComplexity int
	// MaxBatchBytes is the most that one call hands to the module, so it bounds
	// a message together with the arguments. Default 8 MiB.
	MaxBatchBytes int
	// MaxOutputBytes limits the payload, error text and log output of one message, taken together.
	// The outputs that a transform makes of one message may together be this much larger than
	// the message. Default 1 MiB.
	MaxOutputBytes int
	// MaxOutputs is how many outputs a transform may make of one message. Default 1,000.
	MaxOutputs int
}

func (c Config) withDefaults() (Config, error) {
	var errs []error
	limit := func(name string, value *int, byDefault int) {
		if *value < 0 || *value > math.MaxInt32 {
			errs = append(errs, fmt.Errorf("%s is %d, and must be from 0 to %d", name, *value, math.MaxInt32))
		}
		*value = cmp.Or(*value, byDefault)
	}
	limit("MaxInstances", &c.MaxInstances, 2)
	limit("MaxMemoryBytes", &c.MaxMemoryBytes, 64<<20)
	limit("MaxCallDepth", &c.MaxCallDepth, 10_000)
	limit("MaxTableEntries", &c.MaxTableEntries, 100_000)
	limit("MaxLocals", &c.MaxLocals, 2_000)
	limit("MaxModuleBytes", &c.MaxModuleBytes, 16<<20)
	limit("MaxComplexity", &c.MaxComplexity, 1_700_000)
	limit("MaxBatchBytes", &c.MaxBatchBytes, 8<<20)
	limit("MaxOutputBytes", &c.MaxOutputBytes, 1<<20)
	limit("MaxOutputs", &c.MaxOutputs, 1_000)
	if c.Timeout < 0 {
		errs = append(errs, fmt.Errorf("a Timeout of %v is negative", c.Timeout))
	}
	c.Timeout = cmp.Or(c.Timeout, time.Second)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	return c, errors.Join(errs...)
}
