package main

import (
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/waybill-go/waybill/bench/internal/rig"
)

type timerFile struct {
	fd   int
	file *os.File
}

var timerFiles = sync.Pool{New: func() any {
	fd := rig.Must(unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC))
	return &timerFile{fd, os.NewFile(uintptr(fd), "timer")}
}}

// awaitReply waits on a descriptor that becomes readable after d, as a server's reply would. That is as
// exact as Java's sleep. Go's timers wake in whole milliseconds, which adds 6% to a sleep of ten.
func awaitReply(d time.Duration) {
	t := timerFiles.Get().(*timerFile)
	defer timerFiles.Put(t)
	rig.OK(unix.TimerfdSettime(t.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}, nil))
	var expirations [8]byte
	rig.Must(t.file.Read(expirations[:]))
}
