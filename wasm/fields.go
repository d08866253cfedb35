package wasm

import (
	"errors"
	"fmt"

	"github.com/waybill-go/waybill/internal/jsonpath"
	"github.com/waybill-go/waybill/wasm/internal/abi"
	"github.com/waybill-go/waybill/xmldoc"
)

// A field is a named field: an XPath or JSON path that a module declared in its manifest, and
// that the host evaluates for it. One of xml and json is set.
type field struct {
	xml    *xmldoc.Path
	json   *jsonpath.Path
	passes int // how many times json may read or copy a value
}

func compileFields(manifest abi.Manifest) ([]field, error) {
	fields := make([]field, len(manifest.Fields))
	for i, path := range manifest.Fields {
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

// A parsedValue caches the parsed value of the current message. It is parsed only when the
// guest asks for a field, and at most once as XML and once as JSON.
type parsedValue struct {
	triedXML, triedJSON bool
	xml                 xmldoc.Document // a value, to save an allocation for each message
	xmlErr              error
	json                jsonpath.Document
	jsonErr             error
}

func (v *parsedValue) release() {
	v.xml.Release()
	*v = parsedValue{}
}

// lookUp evaluates f on value. In a malformed value the field is just absent. A value that the
// parser refuses may hold the field, so that is an error.
func (v *parsedValue) lookUp(f field, value []byte, limits xmldoc.Limits) (text []byte, found bool, err error) {
	if f.json != nil {
		if len(value) > limits.MaxBytes/f.passes {
			return nil, false, xmldoc.ErrMemory
		}
		if !v.triedJSON {
			v.triedJSON = true
			v.json, v.jsonErr = jsonpath.Parse(value)
		}
		if errors.Is(v.jsonErr, jsonpath.ErrMalformed) {
			return nil, false, nil
		}
		if v.jsonErr != nil {
			return nil, false, v.jsonErr
		}
		text, found := f.json.Value(v.json)
		return []byte(text), found, nil
	}
	if !v.triedXML {
		v.triedXML = true
		if parsed, err := xmldoc.Parse(value); err != nil {
			v.xmlErr = err
		} else {
			v.xml = *parsed
		}
	}
	switch {
	case v.xmlErr == nil:
		return f.xml.AppendValue(nil, &v.xml, limits)
	case errors.Is(v.xmlErr, xmldoc.ErrMalformed):
		return nil, false, nil
	}
	return nil, false, v.xmlErr
}

// The host may use MaxMemoryBytes / fieldMemoryDivisor to evaluate a field.
const fieldMemoryDivisor = 4

// field is the host function abi.Field: (index, address, capacity) -> length. It evaluates a
// field of the current message, and copies as much as fits to the guest.
func (in *instance) field(stack []uint64) {
	index, buf := uint32(stack[0]), in.mustRead(stack[1], uint64(uint32(stack[2])))
	if len(in.batch) == 0 || index >= uint32(len(in.module.fields)) {
		in.abort(fmt.Errorf("the module asked for field %d, which isn't declared or has no message", index))
	}
	f, value, cfg := in.module.fields[index], in.batch[in.current].Value, &in.module.cfg
	if len(value) > cfg.MaxBatchBytes {
		in.abort(exceeded("MaxBatchBytes", cfg.MaxBatchBytes))
	}
	text, found, err := in.value.lookUp(f, value, xmldoc.Limits{Stop: in, MaxBytes: max(1, cfg.MaxMemoryBytes/fieldMemoryDivisor)})
	in.abortIfStopped()
	switch {
	case errors.Is(err, xmldoc.ErrMemory):
		in.abort(fmt.Errorf("field %d is too costly for a value of %d bytes: %w", index, len(value), exceeded("MaxMemoryBytes", cfg.MaxMemoryBytes)))
	case err != nil:
		in.abort(fmt.Errorf("field %d: %s", index, printable(err.Error())))
	}
	stack[0] = abi.Nil
	if found {
		copy(buf, text)
		stack[0] = uint64(len(text))
	}
}
