package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"unicode/utf8"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/lines"
	"github.com/waybill-go/waybill/table"
)

// An expectedRow is a row that a trial has printed, as --expect reads it back.
type expectedRow struct {
	Verdict       string
	Payload       *string
	PayloadBase64 []byte `json:"payload_base64"`
	Outputs       []json.RawMessage
	Error         *string

	// These aren't compared.
	File, Line, Fields json.RawMessage
	FieldsError        json.RawMessage `json:"fields_error"`
}

// expectRows reads a file of rows, which may also span lines or be in an array. toOutcome checks
// each. words are what else --expect takes.
func expectRows(a *app, name, words string, toOutcome func(expectedRow) (outcome, error)) (*expectation, error) {
	content, err := a.readFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, usage("--expect takes %s or a file, and there is no file %q", words, name)
	}
	if err != nil {
		return nil, err
	}
	if content, err = io.ReadAll(lines.Text(bytes.NewReader(content))); err != nil || !utf8.Valid(content) {
		return nil, withFileName(name, errors.New("not UTF-8: save the file as UTF-8"))
	}
	e, rows := &expectation{name: displayName(name)}, json.NewDecoder(bytes.NewReader(content))
	rows.DisallowUnknownFields() // a misspelled field would be checked against nothing
	inArray := bytes.HasPrefix(bytes.TrimSpace(content), []byte("["))
	if inArray {
		_, _ = rows.Token() // it is that bracket
	}
	for rows.More() {
		var row expectedRow
		var want outcome
		if err = rows.Decode(&row); err == nil {
			want, err = toOutcome(row)
		}
		if err != nil {
			return nil, withFileName(name, fmt.Errorf("row %d: %w", len(e.rows)+1, explainRow(err)))
		}
		e.rows = append(e.rows, want)
	}
	if rest := string(bytes.TrimSpace(content[rows.InputOffset():])); inArray && rest != "]" || !inArray && rest != "" {
		return nil, withFileName(name, fmt.Errorf("not JSON after row %d", len(e.rows)))
	}
	return e, nil
}

// explainRow words a decoder's error without the names of Go types.
func explainRow(err error) error {
	_, malformed := errors.AsType[*json.SyntaxError](err)
	switch wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); {
	case malformed || errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("not JSON: %w", err)
	case ok && wrong.Field == "":
		return errors.New("not a row: want a JSON object")
	case ok:
		return fmt.Errorf("%s can't be a JSON %s", wrong.Field, wrong.Value)
	}
	return err
}

func (r expectedRow) ofMatcher() (outcome, error) {
	want := outcome{verdict: r.Verdict, payload: r.PayloadBase64, failure: r.Error}
	switch {
	case !isVerdict(r.Verdict) || r.Outputs != nil:
		return want, errors.New(`a matcher's row needs a "verdict" of match, no-match or error`)
	case r.Error != nil && r.Verdict != verdictError:
		return want, fmt.Errorf("it has an error, and the verdict %s", r.Verdict)
	case r.Error == nil && r.Verdict == verdictError:
		want.failure = new("")
	}
	if r.Payload != nil {
		want.payload = []byte(*r.Payload)
	}
	return want, nil
}

func (r expectedRow) ofTransform() (outcome, error) {
	want := outcome{failure: r.Error}
	switch {
	case r.Verdict != "" || r.Outputs == nil && r.Error == nil:
		return want, errors.New(`a transform's row needs "outputs" or an "error"`)
	case len(r.Outputs) > 0 && r.Error != nil:
		return want, errors.New("it has an error and outputs, but a message that fails has none")
	}
	for i, output := range r.Outputs {
		// Compact, so that a value given as an object is the same however the file is laid out.
		var text bytes.Buffer
		_ = json.Compact(&text, output) // the decoder has checked it
		err := table.ReadJSONL(&text, func(_ int, m broker.Message) error {
			want.outputs = append(want.outputs, m)
			return nil
		})
		if err != nil {
			return want, fmt.Errorf("output %d: %w", i+1, errors.Unwrap(err)) // its line number means nothing here
		}
	}
	return want, nil
}
