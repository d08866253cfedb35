package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"path/filepath"
	"slices"
	"time"

	"github.com/waybill-go/waybill/test/chaos/check"
)

// secondBackendShare is the part of the messages and faults that the second backend of a server kind gets.
const secondBackendShare = 4

// A stage is a list of plans that run on the same servers. The first of them proves that the checker can fail.
type stage struct {
	plans      []string
	changesLog bool
	oneBackend bool // only the first of a server kind that is chosen
}

var stages = []stage{
	{plans: []string{"unsafe", "safe"}},
	{plans: []string{"careless", "log"}, changesLog: true},
	{plans: []string{"unfenced", "rivals", "inbox", "waits", "pipe"}, oneBackend: true},
}

var plansByName = map[string]func(*backend, size) plan{
	"unsafe": unsafePlan, "safe": safePlan, "careless": carelessPlan, "log": logPlan,
	"unfenced": unfencedPlan, "rivals": rivalsPlan, "inbox": inboxPlan, "waits": waitsPlan, "pipe": pipePlan,
}

// options are the command's flags.
type options struct {
	size
	schemes, plans []string
	protocol       string // "" leaves it to protocolOf
	short          bool
}

// protocolOf returns a plan's group protocol. One plan of a short run covers the newer one too.
func (c options) protocolOf(plan string) string {
	if c.protocol == "" && c.short && plan == "safe" {
		return mixedProtocols
	}
	return cmp.Or(c.protocol, classicProtocol)
}

// run takes one kind of server through the stages.
func (c options) run(ctx context.Context, p serverKind, dir string) (err error) {
	for _, s := range stages {
		s.plans = intersection(s.plans, c.plans)
		if len(s.plans) > 0 && len(intersection(p.schemes, c.schemes)) > 0 && ctx.Err() == nil {
			err = errors.Join(err, c.runStage(ctx, p, s, dir))
		}
	}
	return errors.Join(err, ctx.Err())
}

func intersection(all, chosen []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(name string) bool { return !slices.Contains(chosen, name) })
}

// runStage runs the backends one after the other, as two clusters don't fit two cores.
func (c options) runStage(ctx context.Context, p serverKind, s stage, dir string) error {
	servers, err := p.start(ctx, filepath.Join(dir, p.name+"-"+s.plans[len(s.plans)-1]+"-servers"), s.changesLog)
	if err != nil {
		return fmt.Errorf("%s: %w", p.name, err)
	}
	defer servers.kill()
	var failures []error
	for i, b := range servers.backends {
		if servers.beforeBackend != nil {
			servers.beforeBackend(b.scheme)
		}
		share := c.size
		if i > 0 && len(intersection(p.schemes, c.schemes)) > 1 {
			if s.oneBackend {
				break
			}
			share.faults = min(max(c.faults/secondBackendShare, len(processFaults)), c.faults)
			share.messages = max(c.messages*share.faults/c.faults, 1)
			share.rounds = (c.rounds + 1) / 2
		}
		for _, name := range s.plans {
			if !slices.Contains(c.schemes, b.scheme) || name == "unsafe" && b.unsafe == nil {
				continue
			}
			plan := plansByName[name](b, share)
			plan.protocol = c.protocolOf(name)
			checked, err := plan.runAndCheck(ctx, dir)
			if err != nil {
				failures = append(failures, fmt.Errorf("%s %s: %w", b.scheme, name, err))
			}
			if !checked { // a fault may still be active
				return errors.Join(failures...)
			}
		}
	}
	return errors.Join(failures...)
}

// runAndCheck runs the plan, and reports whether it got as far as the checker.
func (p plan) runAndCheck(ctx context.Context, dir string) (checked bool, err error) {
	start := time.Now()
	report, err := p.run(ctx, dir)
	if report.Counts == nil {
		return false, err
	}
	heading := fmt.Sprintf("%s %s: seed %d, %s", p.scheme, p.name, p.seed, time.Since(start).Round(time.Second))
	if p.consumerURL != "" {
		heading += ", group protocol " + p.protocol
	}
	if p.want == "" {
		log.Printf("%s: %s", heading, report)
		if len(report.Found) > 0 {
			err = errors.Join(err, errors.New("the checker has found anomalies"))
		}
		return true, err
	}
	caught := report.Found[p.want]
	if caught == nil || report.Found[check.TooLittle] != nil {
		return true, errors.Join(err, fmt.Errorf("the checker should find %q, and reports: %s", p.want, report))
	}
	log.Printf("%s: the checker fails, as it must: %s, %d times", heading, p.want, caught.Cases)
	return true, err
}
