package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"

	"github.com/waybill-go/waybill/xmldoc"
)

// maxFileSize is above what any broker takes as a message.
const maxFileSize = xmldoc.MaxSize

// withFile calls use with a file, or with standard input for "-". Its error names the file.
func (a *app) withFile(name string, use func(io.Reader) error) error {
	if name == "-" {
		return withFileName(name, use(interruptible(a.ctx, a.stdin)))
	}
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && !info.Mode().IsRegular() { // a named pipe, or <(command)
		return withFileName(name, use(interruptible(a.ctx, file)))
	}
	return withFileName(name, use(file))
}

// withFileName puts the file's name before err, if there is one.
func withFileName(name string, err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w", displayName(name), err)
	}
	return nil
}

// displayName returns a file's name as errors show it.
func displayName(name string) string {
	if name == "-" {
		return "standard input"
	}
	return name
}

var errTooLarge = fmt.Errorf("larger than %d MiB", maxFileSize>>20)

// checkSize returns an error if the file is too large for readFile, without reading it. A pipe always
// passes.
func checkSize(name string) error {
	if info, err := os.Stat(name); name != "-" && err == nil && info.Size() > maxFileSize {
		return withFileName(name, errTooLarge)
	}
	return nil
}

// readFile returns the whole of a file.
func (a *app) readFile(name string) (content []byte, err error) {
	if err := checkSize(name); err != nil {
		return nil, err
	}
	err = a.withFile(name, func(r io.Reader) (err error) {
		content, err = io.ReadAll(io.LimitReader(r, maxFileSize+1))
		if len(content) > maxFileSize {
			return errTooLarge
		}
		return cmp.Or(err, a.ctx.Err())
	})
	return content, err
}

// eachFile calls use with the whole of each file, and stops at the first error.
func (a *app) eachFile(names []string, use func(name string, content []byte) error) error {
	for _, name := range names {
		content, err := a.readFile(name)
		if err != nil {
			return err
		}
		if err := use(name, content); err != nil {
			return withFileName(name, err)
		}
	}
	return nil
}

// interruptible lets an interrupt end a read from a terminal or an idle pipe.
func interruptible(ctx context.Context, r io.Reader) io.Reader {
	out, in := io.Pipe()
	context.AfterFunc(ctx, func() { in.CloseWithError(ctx.Err()) })
	go func() {
		_, err := io.Copy(in, r)
		in.CloseWithError(err)
	}()
	return out
}
