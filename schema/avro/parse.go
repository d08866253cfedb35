package avro

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	library "github.com/twmb/avro"

	"github.com/waybill-go/waybill/schema/internal/codec"
)

// Properties that carry what the library isn't given.
const (
	// defaultProperty is a field's default, as JSON text. The library refuses a schema for an invalid default,
	// which Java and the registry allow, and expands nested defaults without a limit.
	defaultProperty = "waybill.default"
	// scaleProperty is the scale of a decimal that the library would refuse, such as a negative one.
	scaleProperty = "waybill.scale"
)

// Older versions of Java check no namespace, and Kafka Connect makes them from topic names.
var anyName = library.WithLaxNames(nil)

// parse reads a schema and its references. They become the fields of one record, since the
// library's SchemaCache takes quadratic time for a chain of them.
func parse(source *codec.Source) (*library.Schema, error) {
	p := parser{visited: map[*codec.Source]bool{}, texts: map[string]bool{}}
	if err := p.addReferences(source); err != nil {
		return nil, err
	}
	root, err := readSchema(source.Text)
	if err != nil {
		return nil, err
	}
	if len(p.fields) == 0 {
		return parseTree(root)
	}
	last := len(p.fields)
	p.fields = append(p.fields, object{"name": "schema", "type": root})
	all, err := parseTree(object{"type": "record", "name": "with references", "fields": p.fields})
	if err != nil {
		return nil, err
	}
	return all.Root().Fields[last].Type.Schema(anyName)
}

type object = map[string]any

type parser struct {
	visited map[*codec.Source]bool
	texts   map[string]bool // two subjects may have the same schema
	fields  []any
}

func (p *parser) addReferences(source *codec.Source) error {
	for _, ref := range source.References {
		if p.visited[ref.Source] {
			continue
		}
		p.visited[ref.Source] = true
		if err := p.addReferences(ref.Source); err != nil {
			return err
		}
		if p.texts[ref.Text] {
			continue
		}
		p.texts[ref.Text] = true
		tree, err := readSchema(ref.Text)
		if err != nil {
			return fmt.Errorf("reference %.300q: %w", ref.Name, err)
		}
		p.fields = append(p.fields, object{"name": fmt.Sprintf("reference %d, %s", len(p.fields)+1, ref.Name), "type": tree})
	}
	return nil
}

func readSchema(text string) (tree any, err error) {
	// Unlike a Decoder, Unmarshal refuses text after the value.
	if err := json.Unmarshal([]byte(text), new(json.RawMessage)); err != nil {
		return nil, fmt.Errorf("the schema isn't JSON: %w", err)
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&tree); err != nil {
		return nil, err
	}
	if tree == nil {
		return nil, errors.New(`the schema is null; the type null is written "null"`)
	}
	return simplify(tree), nil
}

func parseTree(tree any) (*library.Schema, error) {
	text, err := json.Marshal(tree)
	if err != nil {
		return nil, err
	}
	return library.Parse(string(text), anyName)
}

// simplify keeps what Java encodes by, in a form that the library accepts. What is malformed stays for the library to report.
func simplify(tree any) any {
	switch t := tree.(type) {
	case []any:
		for i := range t {
			t[i] = simplify(t[i])
		}
	case object:
		kept := only(t, "type")
		switch t["type"] {
		case "record", "error":
			kept = only(t, "type", "name", "namespace", "fields")
			fields, _ := t["fields"].([]any)
			for i := range fields {
				fields[i] = simplifyField(fields[i])
			}
		case "enum":
			kept = only(t, "type", "name", "namespace", "symbols")
		case "array":
			kept["items"] = simplify(t["items"])
		case "map":
			kept["values"] = simplify(t["values"])
		case "fixed":
			kept = only(t, "type", "name", "namespace", "size")
			keepLogicalType(t, kept)
		case "int", "long", "string", "bytes":
			keepLogicalType(t, kept)
		}
		return kept
	}
	return tree
}

func simplifyField(tree any) any {
	f, ok := tree.(object)
	if !ok {
		return tree
	}
	kept := only(f, "name")
	kept["type"] = simplify(f["type"])
	if value, has := f["default"]; has {
		text, _ := json.Marshal(value) // it came from JSON
		kept[defaultProperty] = string(text)
	}
	return kept
}

func only(from object, keys ...string) object {
	kept := object{}
	for _, key := range keys {
		if value := from[key]; value != nil {
			kept[key] = value
		}
	}
	return kept
}

// keepLogicalType leaves out an invalid decimal, as the specification asks, unless it is Kafka Connect's.
// Connect goes by its own properties, and has the scales of SQL.
func keepLogicalType(t, kept object) {
	logical, _ := t["logicalType"].(string)
	precision, hasPrecision := integer(t["precision"])
	scale, hasScale := integer(t["scale"])
	parameters, _ := t["connect.parameters"].(object)
	connectScale, hasConnectScale := integer(parameters["scale"])

	switch size, _ := integer(t["size"]); {
	case t["type"] == "bytes" && t["connect.name"] == "org.apache.kafka.connect.data.Decimal" && hasConnectScale:
		scale = connectScale
		if !hasPrecision || precision < max(scale, 1) {
			precision = codec.MaxDecimalDigits
		}
	case logical != "decimal":
		if logical != "" {
			kept["logicalType"] = logical
		}
		return
	case t["type"] != "bytes" && (t["type"] != "fixed" || float64(precision) > (8*float64(size)-1)*math.Log10(2)),
		precision < 1, scale < 0, scale > precision, !hasScale && t["scale"] != nil:
		return
	}
	if scale < 0 || scale > codec.MaxDecimalDigits {
		kept[scaleProperty] = scale
		return
	}
	kept["logicalType"], kept["precision"], kept["scale"] = "decimal", min(precision, codec.MaxDecimalDigits), scale
}

// integer reads a number, or a string that has one.
func integer(value any) (int, bool) {
	n, err := strconv.ParseInt(fmt.Sprint(value), 10, 32)
	if err != nil {
		return 0, false
	}
	return int(n), true
}
