//go:build !linux

package pgserver

import "syscall"

func runAsPostgres(...string) (*syscall.SysProcAttr, error) { return nil, nil }
