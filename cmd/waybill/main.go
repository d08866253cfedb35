package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"reflect"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/alecthomas/kong"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/secret"
)

const (
	exitError    = 1
	exitUsage    = 2
	exitTimedOut = 3
)

// commands is the whole command line, as kong parses it. Each command is a field, in the order of the
// help.
type commands struct {
	globals

	Dev       devCmd       `cmd:"" help:"Run a broker for development."`
	Send      sendCmd      `cmd:"" help:"Send files, or their lines, and print a receipt for each."`
	Await     awaitCmd     `cmd:"" help:"Wait for the first message that matches, and print it."`
	Consume   consumeCmd   `cmd:"" help:"Read messages as a table."`
	Pipe      pipeCmd      `cmd:"" help:"Copy, filter or transform a topic into another, also between brokers."`
	Commit    commitCmd    `cmd:"" help:"Commit the rows that consume wrote with --commit manual."`
	Lag       lagCmd       `cmd:"" help:"Show how far a group is behind."`
	Redrive   redriveCmd   `cmd:"" help:"Send dead letters back to where they came from."`
	Parked    parkedCmd    `cmd:"" help:"List, mend, retry or discard what the inbox and the outbox have parked."`
	Waits     waitsCmd     `cmd:"" help:"List or cancel durable waits."`
	Key       keyCmd       `cmd:"" help:"Print each XML file's key."`
	Convert   convertCmd   `cmd:"" help:"Print XML files as JSON."`
	Matcher   matcherCmd   `cmd:"" help:"Create and try Wasm matchers."`
	Transform transformCmd `cmd:"" help:"Create and try Wasm transforms."`
	Config    configCmd    `cmd:"" help:"Show the settings in effect, and where each comes from."`

	Version kong.VersionFlag `help:"Print the version."`
}

// An app is the environment that every command's Run method gets. ctx ends at an interrupt.
type app struct {
	globals
	ctx            context.Context
	stdin          io.Reader
	stdout, stderr io.Writer
	log            *slog.Logger
}

// A usageError is a mistake in the command line.
type usageError struct{ error }

func usage(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

func main() {
	// Make a closed pipe a write error and not a kill, so that a consumer still leaves its group.
	signal.Ignore(syscall.SIGPIPE)
	interrupts := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		interrupts = append(interrupts, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), interrupts...)
	// A second signal kills the process, unless it comes within a second: timeout(1) sends each signal twice.
	context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, stop) })

	a := &app{ctx: ctx, stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr}
	if err := a.run(os.Args[1:]); err != nil {
		fmt.Fprintln(a.stderr, "waybill:", printable(secret.Redact(err.Error())))
		os.Exit(exitCode(err))
	}
}

// run parses the arguments, and runs the command that they name.
func (a *app) run(args []string) error {
	if err := refuseMisplacedURL(args); err != nil {
		return err
	}
	var cli commands
	parser := kong.Must(&cli, kong.Name("waybill"), kong.Vars{"version": version()}, exactStrings,
		kong.Description("Send, consume and await messages on Kafka and Iggy."))
	command, err := parser.Parse(args)
	if err != nil {
		return usage("%s (see waybill --help)", redactArguments(err, args))
	}
	if err := refuseRepeats(command); err != nil {
		return err
	}
	a.globals = cli.globals
	a.log = newLogger(a.stderr, a.Debug)
	slog.SetDefault(a.log)
	if a.ConfigGroup != "" && a.Properties == "" {
		return usage("--config-group needs --properties")
	}
	err = command.Run(a)
	if errors.Is(err, broker.ErrGap) {
		return fmt.Errorf("%w\nTo go on without them, run again with --accept-gap", err)
	}
	if errors.Is(err, broker.ErrNoRegistry) {
		return fmt.Errorf("%w\nTo decode it, %s", err, registryHint)
	}
	return err
}

// exactStrings keeps an argument's bytes. Kong would replace those that aren't UTF-8, and so name another key.
var exactStrings = kong.KindMapper(reflect.String, kong.MapperFunc(func(ctx *kong.DecodeContext, target reflect.Value) error {
	token, err := ctx.Scan.PopValue("string")
	target.SetString(token.String())
	return err
}))

func exitCode(err error) int {
	switch _, misused := errors.AsType[usageError](err); {
	case misused:
		return exitUsage
	// A deadline that passes during an outage is an error, since the message may be in the log.
	case errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, broker.ErrUnavailable):
		return exitTimedOut
	}
	return exitError
}

// release is set by make dist.
var release string

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && release == "" {
		return "waybill " + info.Main.Version
	}
	return "waybill " + release
}
