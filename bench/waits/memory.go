package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"runtime/pprof"
	"strings"
	"sync"

	"github.com/waybill-go/waybill/bench/internal/effects"
	"github.com/waybill-go/waybill/bench/internal/ratio"
	"github.com/waybill-go/waybill/bench/internal/rig"
	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/test/pgserver"
)

var (
	replicaOf   = flag.String("replica", "", "for the rows of memory, which run this program again: `site topic first count`")
	heapProfile = flag.String("heapprofile", "", "write the heap profile of a row of memory to this `file`, halfway through its replies")
)

// measureMemory has a process start up to n replies, and start as many new waits while it completes those.
func (s *stock) measureMemory(work string, n int, postgres *rig.Postgres) {
	if !ratio.Wanted(work) {
		return
	}
	if runtime.GOOS != "linux" {
		fmt.Printf("SKIPPED: %s, which is read from Linux's /proc\n", work)
		return
	}
	s.stop()
	s.reply(s.take(n))
	child := exec.Command(rig.Must(os.Executable()), "-heapprofile", *heapProfile, "-replica", fmt.Sprintln(s.Name, s.topics[0], s.add(n)[0], n))
	child.Env, child.Stderr = append(os.Environ(), pgserver.Env+"="+postgres.URL()), os.Stderr
	_, peak, _ := strings.Cut(string(rig.Must(child.Output())), "VmHWM:")
	var kibibytes float64
	rig.Must(fmt.Sscan(peak, &kibibytes))
	rig.OK(s.check())
	ratio.AtMost(work, kibibytes*1024/1e6, 100, "MB")
}

// runReplica is that process. It prints its own status, since the peak that a parent is told includes the parent's.
func runReplica(b broker.Broker, postgres *rig.Postgres) {
	var (
		site, topic string
		first       order
		n           int
	)
	rig.Must(fmt.Sscan(*replicaOf, &site, &topic, &first, &n))
	r := replica{Site: effects.SiteOn(postgres.Connect(site, waybillConns)), broker: b, topics: []string{topic}, kind: together}
	r.run()
	var starting sync.WaitGroup
	starting.Go(func() { r.prepare(newOrders(first, n)) })
	if *heapProfile != "" {
		r.awaitReplied(n / 2)
		runtime.GC()
		file := rig.Must(os.Create(*heapProfile))
		rig.OK(errors.Join(pprof.WriteHeapProfile(file), file.Close()))
	}
	r.awaitReplied(n)
	starting.Wait()
	r.stop()
	rig.Must(os.Stdout.Write(rig.Must(os.ReadFile("/proc/self/status"))))
}
