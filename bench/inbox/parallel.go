package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	"github.com/waybill-go/waybill/bench/internal/ratio"
	"github.com/waybill-go/waybill/bench/internal/rig"
)

// The paths are from the folder bench, where make bench runs the program.
const (
	peerSource = "inbox/parallel"
	peerJars   = "../.cache/parallel-consumer-0.5.3.3"
)

// A tuning is parallel-consumer's maxConcurrency, batchSize and messageBufferSize.
type tuning struct{ concurrency, batch, buffer int }

// parallelConsumer runs Confluent's parallel-consumer in one JVM for all rounds, so that its code stays compiled.
type parallelConsumer struct {
	jvm      *exec.Cmd
	requests io.WriteCloser
	replies  *bufio.Scanner
}

func (p *parallelConsumer) side(l *load, wait time.Duration, t tuning) ratio.Side {
	if p.jvm == nil {
		rig.OK(p.start())
	}
	round := func() (float64, error) {
		if _, err := fmt.Fprintln(p.requests, l.topic, rig.Name(), keys, l.laps, wait.Milliseconds(), t.concurrency, t.batch, t.buffer); err != nil {
			return 0, err
		}
		if !p.replies.Scan() {
			return 0, errors.New("parallel-consumer's JVM has ended")
		}
		ns, err := strconv.ParseFloat(p.replies.Text(), 64)
		return ns / float64(l.laps*keys), err
	}
	rig.Must(round()) // the JVM gets this warm-up beside the one that every side has
	return ratio.Side{Name: fmt.Sprint("parallel-consumer, batch ", t.batch), Run: round}
}

func (p *parallelConsumer) start() error {
	if _, err := exec.LookPath("javac"); err != nil {
		return fmt.Errorf("parallel-consumer needs a JDK, 17 or later: %w", err)
	}
	if err := fetchJars(); err != nil {
		return err
	}
	p.jvm = exec.Command("java", "-Xms2g", "-Xmx2g", "-XX:+UseParallelGC", "-XX:+AlwaysPreTouch", "-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
		// This class logs a stack trace at many a clean close. Its real failures are thrown too.
		"-Dorg.slf4j.simpleLogger.log.io.confluent.parallelconsumer.internal.AbstractParallelEoSStreamProcessor=off",
		"-cp", filepath.Join(peerJars, "*"), filepath.Join(peerSource, "Peer.java"), rig.Address())
	p.jvm.Stderr = os.Stderr
	p.requests, p.replies = rig.Must(p.jvm.StdinPipe()), bufio.NewScanner(rig.Must(p.jvm.StdoutPipe()))
	return p.jvm.Start()
}

// stop closes the JVM's input, which ends it. So does this program's death.
func (p *parallelConsumer) stop() {
	if p.jvm != nil {
		rig.OK(errors.Join(p.requests.Close(), p.jvm.Wait()))
	}
}

func fetchJars() error {
	if _, err := os.Stat(peerJars); err == nil {
		return nil
	}
	part := rig.Must(filepath.Abs(peerJars + ".part"))
	maven := exec.Command("mvn", "-q", "-f", filepath.Join(peerSource, "pom.xml"), "dependency:copy-dependencies", "-DoutputDirectory="+part)
	if out, err := maven.CombinedOutput(); err != nil {
		return fmt.Errorf("parallel-consumer's jars are fetched with Maven: %w\n%s", err, out)
	}
	return os.Rename(part, peerJars)
}
