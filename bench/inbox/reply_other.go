//go:build !linux

package main

import "time"

func awaitReply(d time.Duration) { time.Sleep(d) }
