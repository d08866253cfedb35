package main

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/waybill-go/waybill/internal/jsonline"
	"github.com/waybill-go/waybill/internal/jsonpath"
	"github.com/waybill-go/waybill/wasm"
	"github.com/waybill-go/waybill/xmldoc"
)

// writeFields shows what the module reads when it asks for each named field of value.
func writeFields(row *jsonline.Encoder, value []byte, fields []wasm.Field, err error) {
	if err != nil {
		row.Null("fields")
		row.Text("fields_error", err.Error())
		return
	}
	row.Nested("fields", func() {
		for _, f := range fields {
			if name := strings.ToValidUTF8(cmp.Or(f.Name, f.Path), "\uFFFD"); f.Found {
				row.Bytes(name, []byte(f.Value))
			} else {
				row.Null(name)
			}
		}
	})
	// To a module, a malformed value just has no fields. Its author needs to know why.
	if len(fields) > 0 && !slices.ContainsFunc(fields, func(f wasm.Field) bool { return f.Found }) {
		if err := checkSyntax(value); err != nil {
			row.Text("fields_error", err.Error())
		}
	}
}

// checkSyntax parses value as XML or as JSON, by its first bracket. Text without one passes.
func checkSyntax(value []byte) error {
	switch i := bytes.IndexAny(value, "<{["); {
	case i < 0:
		return nil
	case value[i] == '<':
		doc, err := xmldoc.Parse(value)
		if err == nil {
			doc.Release()
		}
		return err
	}
	_, err := jsonpath.Parse(value)
	return err
}
