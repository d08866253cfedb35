package wasm

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/jsonpath"
	"github.com/waybill-go/waybill/wasm/internal/abi"
	"github.com/waybill-go/waybill/xmldoc"
)

// A field is a named field: an XPath or JSON path that a module declared in its manifest, and
// that the host evaluates for it. One of xml and json is set.
type field struct {
	name, path string
	xml        *xmldoc.Path
	json       *jsonpath.Path
	passes     int // how many times json may read or copy a value
}

func compileFields(manifest abi.Manifest, nameList []byte) ([]field, error) {
	names, err := abi.ParseFieldNames(nameList, len(manifest.Fields))
	if err != nil {
		return nil, err
	}
	fields := make([]field, len(manifest.Fields))
	for i, path := range manifest.Fields {
		fields[i].name, fields[i].path = printable(names[i]), path.Expr
		if err := fields[i].compile(path, manifest.Namespaces); err != nil {
			return nil, fmt.Errorf("field %d: %s", i, printable(err.Error()))
		}
	}
	return fields, nil
}

func (f *field) compile(path abi.Path, namespaces map[string]string) (err error) {
	if path.XML {
		f.xml, err = xmldoc.Compile(path.Expr, namespaces)
		return err
	}
	if f.json, err = jsonpath.Compile(path.Expr); err != nil {
		return err
	}
	var bounded bool
	f.passes, bounded = f.json.Passes()
	if !bounded {
		return fmt.Errorf(`JSON path %.80q: a module's JSON path can't hold modifiers, multipaths, literals or *; in a name, write \@`, path.Expr)
	}
	return nil
}

// A Field is one of a module's named fields, with its value in a message.
type Field struct {
	Name  string // empty if the module doesn't give names
	Path  string // an XPath expression or a JSON path
	Value string
	Found bool
}

// Fields evaluates each of the module's named fields on a message's value, under the
// module's limits. It shows what the module would read, and doesn't run it. For a message
// with a schema, pass its JSON.
func (m *Module) Fields(ctx context.Context, value []byte) ([]Field, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, m.cfg.Timeout, exceeded("Timeout", m.cfg.Timeout))
	defer cancel()
	var parsed parsedValue
	defer parsed.release()
	fields := make([]Field, len(m.fields))
	for i, f := range m.fields {
		text, found, err := m.evaluateField(i, &parsed, &broker.Message{Value: value}, ctx)
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		if err != nil {
			return nil, err
		}
		fields[i] = Field{Name: f.name, Path: f.path, Value: string(text), Found: found}
	}
	return fields, nil
}

func (m *Module) evaluateField(index int, parsed *parsedValue, of *broker.Message, stop interface{ Err() error }) (text []byte, found bool, err error) {
	value, err := m.valueOf(of, parsed)
	if err != nil {
		return nil, false, err
	}
	text, found, err = parsed.lookUp(&m.fields[index], value, xmldoc.Limits{Stop: stop, MaxBytes: m.hostMemory()})
	// A module that has both kinds of path expects one kind to find nothing.
	switch isJSON := func(f field) bool { return f.json != nil }; {
	case err != nil || found:
	case of.Schema() == nil && of.Framed():
		return nil, false, broker.ErrNoRegistry
	case of.Schema() != nil && !slices.ContainsFunc(m.fields, isJSON):
		return nil, false, jsonpath.ErrNotXML
	}
	if err != nil {
		err = m.refusal(fmt.Sprint("field ", index), value, err)
	}
	return text, found, err
}

// valueOf returns what fields are read from: a message's value, or with a schema its JSON.
func (m *Module) valueOf(of *broker.Message, parsed *parsedValue) (value []byte, err error) {
	if value = of.Value; of.Schema() != nil && len(value) <= m.cfg.MaxBatchBytes {
		value, err = parsed.decode(of)
	}
	if len(value) > m.cfg.MaxBatchBytes {
		return nil, exceeded("MaxBatchBytes", m.cfg.MaxBatchBytes)
	}
	return value, err
}

// hostMemory is how many bytes the host may use to evaluate a field, or to convert a value.
func (m *Module) hostMemory() int { return max(1, m.cfg.MaxMemoryBytes/4) }

// refusal explains why the host couldn't get what from value.
func (m *Module) refusal(what string, value []byte, err error) error {
	if errors.Is(err, xmldoc.ErrMemory) {
		return fmt.Errorf("%s is too costly for a value of %d bytes: %w", what, len(value), exceeded("MaxMemoryBytes", m.cfg.MaxMemoryBytes))
	}
	return fmt.Errorf("%s: %s", what, printable(err.Error()))
}

// field is the host function abi.Field: (index, address, capacity) -> length. It evaluates a
// field of the current message.
func (in *instance) field(stack []uint64) {
	index, buf := uint32(stack[0]), in.mustRead(stack[1], uint64(uint32(stack[2])))
	if len(in.batch) == 0 || index >= uint32(len(in.module.fields)) {
		in.abort(fmt.Errorf("the module asked for field %d, which isn't declared or has no message", index))
	}
	text, found, err := in.module.evaluateField(int(index), &in.value, &in.batch[in.current], in)
	stack[0] = in.answer(buf, text, found, err)
}

// json is the host function abi.JSON: (address, capacity) -> length. It gives the value of the
// current message as JSON.
func (in *instance) json(stack []uint64) {
	m, buf := in.module, in.mustRead(stack[0], uint64(uint32(stack[1])))
	if len(in.batch) == 0 {
		in.abort(errors.New("the module asked for JSON without a message"))
	}
	current := &in.batch[in.current]
	value, err := m.valueOf(current, &in.value)
	if err != nil {
		in.abort(err)
	}
	text, err := in.value.asJSON(value, m.converter, m.hostMemory())
	if err != nil {
		err = m.refusal("conversion to JSON", value, err)
	} else if text == nil && current.Framed() && current.Schema() == nil {
		err = broker.ErrNoRegistry
	}
	stack[0] = in.answer(buf, text, text != nil, err)
}

// answer copies as much of text as fits to the guest's buf, and returns the length to report.
func (in *instance) answer(buf, text []byte, found bool, err error) uint64 {
	in.abortIfStopped()
	if err != nil {
		in.abort(err)
	}
	if !found {
		return abi.Nil
	}
	copy(buf, text)
	return uint64(len(text))
}
