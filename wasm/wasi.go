package wasm

import (
	"crypto/rand"
	"encoding/binary"
	"math"
	"slices"
	"time"
)

// The sandbox implements WASI itself, rather than using wazero's, so that no call can reach a
// file or block past the deadline.
const wasiModule = "wasi_snapshot_preview1"

type errno uint32

const (
	errnoOK         errno = 0
	errnoBadFile    errno = 8
	errnoInvalid    errno = 28
	errnoNotCapable errno = 76
)

var le = binary.LittleEndian

var wasiFuncs = map[string]hostFunc{
	"args_sizes_get":    wasi("ii", (*instance).emptyList),
	"args_get":          stub("ii", errnoOK),
	"environ_sizes_get": wasi("ii", (*instance).emptyList),
	"environ_get":       stub("ii", errnoOK),
	"clock_res_get":     wasi("ii", (*instance).clockResolution),
	"clock_time_get":    wasi("iIi", (*instance).clockTime),
	"random_get":        wasi("ii", (*instance).random),
	"poll_oneoff":       wasi("iiii", (*instance).poll),
	"sched_yield":       stub("", errnoOK),
	"fd_write":          wasi("iiii", (*instance).write),
	"proc_exit": {signature{types{i32}, nil}, func(in *instance, stack []uint64) {
		in.abort(exitCode(stack[0]))
	}},

	// Standard libraries import these whether or not a program uses them.
	"fd_advise":               stub("iIIi", errnoBadFile),
	"fd_allocate":             stub("iII", errnoBadFile),
	"fd_close":                stub("i", errnoBadFile),
	"fd_datasync":             stub("i", errnoBadFile),
	"fd_fdstat_get":           stub("ii", errnoBadFile),
	"fd_fdstat_set_flags":     stub("ii", errnoBadFile),
	"fd_fdstat_set_rights":    stub("iII", errnoBadFile),
	"fd_filestat_get":         stub("ii", errnoBadFile),
	"fd_filestat_set_size":    stub("iI", errnoBadFile),
	"fd_filestat_set_times":   stub("iIIi", errnoBadFile),
	"fd_pread":                stub("iiiIi", errnoBadFile),
	"fd_prestat_dir_name":     stub("iii", errnoBadFile),
	"fd_prestat_get":          stub("ii", errnoBadFile),
	"fd_pwrite":               stub("iiiIi", errnoBadFile),
	"fd_read":                 stub("iiii", errnoBadFile),
	"fd_readdir":              stub("iiiIi", errnoBadFile),
	"fd_renumber":             stub("ii", errnoBadFile),
	"fd_seek":                 stub("iIii", errnoBadFile),
	"fd_sync":                 stub("i", errnoBadFile),
	"fd_tell":                 stub("ii", errnoBadFile),
	"path_create_directory":   stub("iii", errnoNotCapable),
	"path_filestat_get":       stub("iiiii", errnoNotCapable),
	"path_filestat_set_times": stub("iiiiIIi", errnoNotCapable),
	"path_link":               stub("iiiiiii", errnoNotCapable),
	"path_open":               stub("iiiiiIIii", errnoNotCapable),
	"path_readlink":           stub("iiiiii", errnoNotCapable),
	"path_remove_directory":   stub("iii", errnoNotCapable),
	"path_rename":             stub("iiiiii", errnoNotCapable),
	"path_symlink":            stub("iiiii", errnoNotCapable),
	"path_unlink_file":        stub("iii", errnoNotCapable),
	"sock_accept":             stub("iii", errnoBadFile),
	"sock_recv":               stub("iiiiii", errnoBadFile),
	"sock_send":               stub("iiiii", errnoBadFile),
	"sock_shutdown":           stub("ii", errnoBadFile),
}

// wasi makes a function that returns an errno. In params, i is an i32 and I an i64.
func wasi(params string, run func(in *instance, args []uint64) errno) hostFunc {
	sig := signature{results: types{i32}}
	for _, p := range params {
		sig.params = append(sig.params, map[rune]byte{'i': i32, 'I': i64}[p])
	}
	return hostFunc{sig, func(in *instance, stack []uint64) { stack[0] = uint64(run(in, stack)) }}
}

// stub makes a function that does nothing but return result.
func stub(params string, result errno) hostFunc {
	return wasi(params, func(*instance, []uint64) errno { return result })
}

// emptyList reports that there are no arguments, or no environment variables.
func (in *instance) emptyList(args []uint64) errno {
	clear(in.mustRead(args[0], 4))
	clear(in.mustRead(args[1], 4))
	return errnoOK
}

func (in *instance) clockResolution(args []uint64) errno {
	le.PutUint64(in.mustRead(args[1], 8), uint64(time.Microsecond))
	return errnoOK
}

// now reads the real-time clock, or for any other id the monotonic one.
func (in *instance) now(clock uint32) uint64 {
	if clock == 0 {
		return uint64(time.Now().UnixNano())
	}
	return uint64(time.Since(in.started) + time.Second) // Go's runtime refuses a clock that reads zero
}

func (in *instance) clockTime(args []uint64) errno {
	le.PutUint64(in.mustRead(args[2], 8), in.now(uint32(args[0])))
	return errnoOK
}

func (in *instance) random(args []uint64) errno {
	for piece := range slices.Chunk(in.mustRead(args[0], uint64(uint32(args[1]))), 64<<10) {
		in.abortIfStopped()
		rand.Read(piece)
	}
	return errnoOK
}

// poll implements poll_oneoff, by which a guest sleeps. It waits for the earliest clock
// subscription, and refuses one for a file.
func (in *instance) poll(args []uint64) errno {
	const subscriptionSize, eventSize, maxSubscriptions, absolute = 48, 32, 64, 1
	count := uint64(uint32(args[2]))
	if count == 0 || count > maxSubscriptions {
		return errnoInvalid
	}
	var userData uint64
	shortest := uint64(math.MaxInt64)
	for sub := range slices.Chunk(in.mustRead(args[0], count*subscriptionSize), subscriptionSize) {
		if sub[8] != 0 {
			return errnoBadFile
		}
		wait := le.Uint64(sub[24:])
		if sub[40]&absolute != 0 {
			wait -= min(wait, in.now(le.Uint32(sub[16:])))
		}
		if wait <= shortest {
			userData, shortest = le.Uint64(sub), wait
		}
	}
	in.sleep(time.Duration(shortest))
	event := in.mustRead(args[1], eventSize)
	clear(event)
	le.PutUint64(event, userData)
	le.PutUint32(in.mustRead(args[3], 4), 1)
	return errnoOK
}

// write implements fd_write for standard output and standard error.
func (in *instance) write(args []uint64) errno {
	const vectorSize = 8
	fd := uint32(args[0])
	if fd != stdout && fd != stderr {
		return errnoBadFile
	}
	var written uint32
	for vector := range slices.Chunk(in.mustRead(args[1], uint64(uint32(args[2]))*vectorSize), vectorSize) {
		in.abortIfStopped()
		text := in.mustRead(uint64(le.Uint32(vector)), uint64(le.Uint32(vector[4:])))
		in.print(fd, text)
		written += uint32(len(text))
	}
	le.PutUint32(in.mustRead(args[3], 4), written)
	return errnoOK
}
