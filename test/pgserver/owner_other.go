//go:build !linux

package pgserver

import "syscall"

func handOver(...string) (*syscall.SysProcAttr, error) { return nil, nil }
