package jsonschema

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/waybill-go/waybill/internal/jsonpath"
	"github.com/waybill-go/waybill/schema/internal/codec"
)

// maxSchemas limits a schema with its references, since the time to compile grows with the square of its size.
const maxSchemas = 10_000

// rootURL is what a schema's relative references start from, unless it has an "$id".
const rootURL = "registry:///$"

// documents are a schema and its references, by the URLs that "$ref" has for them.
type documents map[string]any

// Load takes the place of the library's loader, which reads files.
func (docs documents) Load(url string) (any, error) {
	if doc, ok := docs[url]; ok {
		return doc, nil
	}
	return nil, errors.New("it isn't among the references that the schema was registered with")
}

type documentReader struct {
	parser
	docs    documents
	sources map[string]*codec.Source
	byID    documents
}

func readDocuments(source *codec.Source) (documents, error) {
	r := documentReader{docs: documents{}, sources: map[string]*codec.Source{}, byID: documents{}}
	root, _ := url.Parse(rootURL)
	if err := r.read(root, source); err != nil {
		return nil, err
	}
	// A "$ref" may also have a reference's own "$id", in place of its name.
	for id, doc := range r.byID {
		if _, taken := r.docs[id]; !taken {
			r.docs[id] = doc
		}
	}
	return r.docs, nil
}

func (r *documentReader) read(at *url.URL, source *codec.Source) error {
	if known := r.sources[at.String()]; known != nil {
		if known.Text != source.Text {
			return errors.New("two different schemas have this name")
		}
		return nil
	}
	text, err := jsonpath.Parse([]byte(source.Text))
	if err != nil {
		return err
	}
	doc, err := r.parse(text.Bytes())
	if err != nil {
		return fmt.Errorf("in the schema: %v", err) //nolint:errorlint // a FieldError would blame the value
	}
	if r.schemas > maxSchemas {
		return fmt.Errorf("the schema and its references have over %d objects and booleans", maxSchemas)
	}
	r.sources[at.String()], r.docs[at.String()] = source, doc

	base := baseOf(doc, at, source.References)
	r.byID[base.String()] = doc
	for _, reference := range source.References {
		target, err := resolve(base, reference.Name)
		if err == nil {
			err = r.read(target, reference.Source)
		}
		if err != nil {
			return fmt.Errorf("reference %.200q: %w", reference.Name, err)
		}
	}
	return nil
}

// baseOf returns the URL that the relative references in doc start from.
func baseOf(doc any, at *url.URL, references []codec.Reference) *url.URL {
	object, _ := doc.(map[string]any)
	dialect, _ := object["$schema"].(string)
	keyword := "$id"
	if strings.Contains(dialect, "/draft-04/") {
		keyword = "id"
	}
	id, _ := object[keyword].(string)
	base, err := resolve(at, id)
	if err != nil {
		return at // the compiler reports it
	}
	relative := func(r codec.Reference) bool { return !strings.Contains(r.Name, ":") }
	if base.Opaque != "" && slices.ContainsFunc(references, relative) {
		// Nothing is relative to a URN, and the library would take such a reference for doc itself.
		delete(object, keyword)
		return at
	}
	return base
}

func resolve(base *url.URL, reference string) (*url.URL, error) {
	reference, _, _ = strings.Cut(reference, "#")
	return base.Parse(reference)
}
