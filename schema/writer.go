package schema

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/wait"
	"github.com/waybill-go/waybill/schema/internal/codec"
)

// A writer is one type of one version of a subject.
type writer struct {
	typ    codec.Type
	frame  []byte
	schema *compiled
	label  string // for errors
}

func (w *writer) newFrame(room int) []byte {
	return append(make([]byte, 0, len(w.frame)+room), w.frame...)
}

func (w *writer) fromJSON(text []byte) ([]byte, error) {
	return w.typ.AppendFromJSON(w.newFrame(len(text)), text)
}

// encode tries the versions that it knows, and then asks for the latest.
func (e *Encoder) encode(ctx context.Context, topic, record string, try func(*writer) ([]byte, error)) ([]byte, broker.Schema, error) {
	to := destination{topic, cmp.Or(record, e.subject.Record)}
	e.mu.RLock()
	known := e.writers[to]
	e.mu.RUnlock()
	var misfit error
	for i, w := range known {
		stored, err := try(w)
		if err == nil {
			if i > 0 {
				e.prefer(to, w)
			}
			return stored, w.readerOf(stored), nil
		}
		misfit = cmp.Or(misfit, w.explain(err))
	}
	if misfit != nil && (e.part == "key" || e.subject.Version+e.subject.ID != 0) {
		return nil, nil, misfit
	}
	w, err := e.findWriter(ctx, to)
	if err != nil && misfit != nil {
		// Whether it fits is open, so this mustn't look like a bad value.
		return nil, nil, fmt.Errorf("%s; look for a later version: %w", misfit.Error(), err)
	} else if err != nil {
		return nil, nil, err
	}
	e.prefer(to, w)
	stored, err := try(w)
	if err != nil {
		return nil, nil, w.explain(err)
	}
	return stored, w.readerOf(stored), nil
}

func (w *writer) readerOf(stored []byte) *decoder {
	return w.schema.decoderAt(stored[frameSize:], false)
}

func (w *writer) explain(err error) error { return fmt.Errorf("it doesn't fit %s: %w", w.label, err) }

// maxVersions is how many versions of one subject an Encoder tries.
const maxVersions = 4

func (e *Encoder) prefer(to destination, w *writer) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if len(e.writers) >= maxCached {
		clear(e.writers)
	}
	others := slices.DeleteFunc(slices.Clone(e.writers[to]), func(other *writer) bool { return other.schema.id == w.schema.id })
	e.writers[to] = slices.Insert(others[:min(len(others), maxVersions-1)], 0, w)
}

// findWriter asks the registry, and waits out a short outage.
func (e *Encoder) findWriter(ctx context.Context, to destination) (*writer, error) {
	if err := e.subject.check(); err != nil {
		return nil, fmt.Errorf("%w: %w", errors.ErrUnsupported, err)
	}
	for began := time.Now(); ; {
		w, err := e.lookUp(ctx, to)
		if !errors.Is(err, broker.ErrUnavailable) || time.Since(began) >= e.registry.cfg.Timeout {
			return w, err
		}
		if ended := wait.Sleep(ctx, retryAfter/2); ended != nil {
			return nil, fmt.Errorf("%w: %w", ended, err)
		}
	}
}

func (e *Encoder) lookUp(ctx context.Context, to destination) (*writer, error) {
	id, label := schemaID{number: int32(e.subject.ID)}, fmt.Sprint("schema ", e.subject.ID)
	if e.subject.ID == 0 {
		name, err := e.subject.nameFor(to.topic, e.part, to.record)
		if err != nil {
			return nil, err
		}
		found, err := e.registry.versions.refresh(ctx, version{name, e.subject.Version})
		if err != nil {
			if e.subject.Version != 0 {
				err = fmt.Errorf("version %d: %w", e.subject.Version, err)
			}
			return nil, fmt.Errorf("subject %.300q: %w", name, err)
		}
		id, label = schemaID{number: int32(found.ID)}, fmt.Sprintf("version %d of subject %q", found.Version, name)
		if e.part == "key" && e.subject.Version == 0 && found.Version > 1 {
			return nil, fmt.Errorf("%w: subject %q has several versions, and each puts a key on another partition: fix the version or the id that the topic's other producers use", errors.ErrUnsupported, name)
		}
	}
	c, err := e.registry.schemas.get(ctx, id)
	if e.subject.ID == 0 && errors.Is(err, broker.ErrUnknownSchema) {
		return nil, fmt.Errorf("%s: %w", err.Error(), outage("it is "+label+", so the registry may be behind"))
	} else if err != nil {
		return nil, err
	}
	if want := e.subject.Format; want != "" && want != c.format {
		return nil, fmt.Errorf("%w: %s has the format %s, and the sender is set to %s", errors.ErrUnsupported, label, c.format, want)
	}
	if c.writeRule != nil {
		return nil, fmt.Errorf("%w: %s has the rule %.100q, which may encrypt or check fields, and Waybill runs no rules", errors.ErrUnsupported, label, c.writeRule.Name)
	}
	if c.format == JSONSchema {
		to.record = "" // it has only picked the subject
	}
	t, indexes, err := c.TypeNamed(to.record)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", label, err)
	}
	return &writer{schema: c, typ: t, frame: appendFrame(nil, id, indexes), label: label}, nil
}
