package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/jsonline"
	"github.com/waybill-go/waybill/wasm"
)

// A trial runs a module on sample messages, for "matcher test" and "transform test". It prints a row
// for each, and compares the outcomes with --expect.
type trial struct {
	kind    wasm.Kind
	file    string // the module's
	flags   moduleSettings
	samples sampleFlags
	expect  *expectation // nil without --expect

	// call runs the module on one message. With none, it checks the arguments.
	call func(*wasm.Module, []broker.Message, []byte) (outcome, error)
	// write adds an outcome's own fields to its row.
	write func(*jsonline.Encoder, outcome)

	args          []byte
	tried, failed int
	firstFailure  string
}

// moduleSettings are the flags of either kind of module.
type moduleSettings interface {
	args() (json.RawMessage, error)
	config(*app) wasm.Config
}

// An outcome is what a module has made of one message, or should make of it.
type outcome struct {
	verdict string // of a matcher
	payload []byte
	outputs []broker.Message // of a transform; an empty Topic is the pipe's own
	failure *string
}

func (t *trial) run(a *app) (err error) {
	if t.args, err = t.flags.args(); err != nil {
		return err
	}
	if t.file == "" {
		return usage("give --wasm")
	}
	if err := t.samples.checkFormat(); err != nil {
		if t.expect != nil {
			return err
		}
		fmt.Fprintln(a.stderr, "waybill:", printable(err.Error()))
	}
	module, err := wasm.LoadFile(a.ctx, t.file, t.flags.config(a))
	if err != nil {
		return err
	}
	defer module.Close(a.ctx)
	if kind := module.Kind(); kind != t.kind {
		return fmt.Errorf("%s is a %s: try it with waybill %[2]s test", t.file, kind)
	}
	if _, err := t.call(module, nil, t.args); err != nil {
		return err
	}

	schemas, err := a.resolver()
	if err != nil {
		return err
	}

	var readErrs error
	err = t.samples.each(a, func(s sample) error {
		if err := schemas.resolve(&s.Message); err != nil {
			return err
		}
		readErrs = errors.Join(readErrs, s.err)
		return t.try(a, module, s)
	})
	if t.expect == nil && err != nil { // a check that "| head" has cut short hasn't passed
		return errors.Join(readErrs, ignoreClosedPipe(err))
	}
	switch err := errors.Join(readErrs, err); {
	case err != nil:
		return err
	case t.expect != nil:
		return t.expect.conclude(a.stderr)
	case t.kind == wasm.Transform && t.failed > 0: // for a matcher, an error is a verdict
		return fmt.Errorf("%d of %d messages failed; the first is %s", t.failed, t.tried, t.firstFailure)
	}
	return nil
}

func (t *trial) try(a *app, module *wasm.Module, s sample) (err error) {
	got := outcome{verdict: verdictError}
	var fields []wasm.Field
	var fieldsErr error
	if s.err != nil {
		got.failure = new(s.err.Error())
	} else {
		if got, err = t.call(module, []broker.Message{s.Message}, t.args); err != nil {
			return err
		}
		if s.Value, fieldsErr = s.JSON(); fieldsErr == nil {
			fields, fieldsErr = module.Fields(a.ctx, s.Value)
		}
	}
	t.tried++
	if got.failure != nil {
		// Without the hash, a row is the same after each build.
		*got.failure = strings.TrimPrefix(*got.failure, fmt.Sprintf("wasm %.12s: ", module.SHA256()))
		t.failed++
		t.firstFailure = cmp.Or(t.firstFailure, s.String()+": "+*got.failure)
	}
	err = a.printObject(func(row *jsonline.Encoder) {
		row.Text("file", s.file)
		if s.line > 0 {
			row.Number("line", int64(s.line))
		}
		t.write(row, got)
		if got.failure != nil {
			row.Text("error", *got.failure)
		} else {
			row.Null("error")
		}
		writeFields(row, s.Value, fields, fieldsErr)
	})
	if t.expect != nil {
		t.expect.check(a.stderr, s.String(), got)
	}
	return err
}
