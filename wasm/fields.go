package wasm

import (
	"errors"
	"fmt"

	"github.com/waybill-go/waybill/internal/jsonpath"
	"github.com/waybill-go/waybill/wasm/internal/abi"
	"github.com/waybill-go/waybill/xmldoc"
)

// A field is a path that a module declared, in XML or in JSON.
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
	if f.passes, bounded = f.json.Passes(); !bounded {
		return fmt.Errorf(`JSON path %.80q: a module's JSON path can't hold modifiers, multipaths, literals or *; in a name, write \@`, path.Expr)
	}
	return nil
}

// A document is the value of the message being judged, parsed at most once in
// each format and only when the guest asks for a field.
type document struct {
	triedXML, triedJSON bool
	xml                 xmldoc.Document // a value, to save an allocation for each message
	xmlErr              error
	json                jsonpath.Document
	jsonErr             error
}

func (d *document) release() {
	d.xml.Release()
	*d = document{}
}

// lookUp finds nothing in a malformed value, and fails on one that the parser refuses.
func (d *document) lookUp(f field, value []byte, limits xmldoc.Limits) (text []byte, found bool, err error) {
	if f.json != nil {
		if len(value) > limits.MaxBytes/f.passes {
			return nil, false, xmldoc.ErrMemory
		}
		if !d.triedJSON {
			d.triedJSON = true
			d.json, d.jsonErr = jsonpath.Parse(value)
		}
		if errors.Is(d.jsonErr, jsonpath.ErrMalformed) {
			return nil, false, nil
		}
		if d.jsonErr != nil {
			return nil, false, d.jsonErr
		}
		text, found := f.json.Value(d.json)
		return []byte(text), found, nil
	}
	if !d.triedXML {
		d.triedXML = true
		if parsed, err := xmldoc.Parse(value); err != nil {
			d.xmlErr = err
		} else {
			d.xml = *parsed
		}
	}
	switch {
	case d.xmlErr == nil:
		return f.xml.AppendValue(nil, &d.xml, limits)
	case errors.Is(d.xmlErr, xmldoc.ErrMalformed):
		return nil, false, nil
	}
	return nil, false, d.xmlErr
}

// fieldShare is the part of MaxMemoryBytes that the host may spend on a field.
const fieldShare = 4

// field is the guest's import: (index, address, capacity) -> length. It copies
// the field of the message at the cursor if it fits.
func (in *instance) field(stack []uint64) {
	index, room := uint32(stack[0]), in.view(stack[1], uint64(uint32(stack[2])))
	if len(in.batch) == 0 || index >= uint32(len(in.module.fields)) {
		in.abort(fmt.Errorf("the module asked for field %d, which isn't declared or has no message", index))
	}
	f, value, cfg := in.module.fields[index], in.batch[in.at].Value, &in.module.cfg
	if len(value) > cfg.MaxBatchBytes {
		in.abort(exceeded("MaxBatchBytes", cfg.MaxBatchBytes))
	}
	text, found, err := in.document.lookUp(f, value, xmldoc.Limits{Stop: in, MaxBytes: max(1, cfg.MaxMemoryBytes/fieldShare)})
	in.check()
	switch {
	case errors.Is(err, xmldoc.ErrMemory):
		in.abort(fmt.Errorf("field %d is too costly for a value of %d bytes: %w", index, len(value), exceeded("MaxMemoryBytes", cfg.MaxMemoryBytes)))
	case err != nil:
		in.abort(fmt.Errorf("field %d: %s", index, printable(err.Error())))
	}
	stack[0] = abi.Nil
	if found {
		copy(room, text)
		stack[0] = uint64(len(text))
	}
}
