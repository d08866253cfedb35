package schema

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/schema/internal/codec"
)

// What a schema and all that it refers to may come to.
const (
	maxReferences = 1000
	maxTextBytes  = 16 << 20
)

var errClosed = fmt.Errorf("schema registry %w", broker.ErrClosed)

// A schemaID names a schema by its number or, from Confluent 8 on, by its GUID.
type schemaID struct {
	number int32
	byGUID bool
	guid   [16]byte
}

func (id schemaID) String() string {
	if g := id.guid; id.byGUID {
		return fmt.Sprintf("%x-%x-%x-%x-%x", g[:4], g[4:6], g[6:8], g[8:10], g[10:])
	}
	return strconv.Itoa(int(id.number))
}

// A version is one of a subject's schemas.
type version struct {
	subject string
	number  int // below 1 for the latest
}

// registered is the registry's reply about a schema.
type registered struct {
	Source
	ID      int `json:"id"`
	Version int `json:"version"`
	RuleSet struct {
		Domain   []rule `json:"domainRules"`
		Encoding []rule `json:"encodingRules"`
	} `json:"ruleSet"`
}

// A rule is one of a data contract, by which Confluent's serializers check or encrypt fields.
type rule struct {
	Name     string `json:"name"`
	Mode     string `json:"mode"`
	Disabled bool   `json:"disabled"`
}

// writeRule returns a rule that a sender would have to run.
func (r *registered) writeRule() *rule {
	for _, one := range slices.Concat(r.RuleSet.Domain, r.RuleSet.Encoding) {
		if !one.Disabled && one.Mode != "READ" {
			return &one
		}
	}
	return nil
}

func subjectPath(subject string) (string, error) {
	if subject == "" || subject == "." || subject == ".." {
		return "", fmt.Errorf("%q can't be a subject", subject)
	}
	return "/subjects/" + url.PathEscape(subject) + "/versions", nil
}

func (c *client) version(ctx context.Context, v version) (registered, error) {
	path, err := subjectPath(v.subject)
	switch {
	case err != nil:
		return registered{}, err
	case v.number < 1:
		return c.schema(ctx, path+"/latest")
	}
	// What old messages refer to may have been deleted softly since.
	return c.schema(ctx, path+"/"+strconv.Itoa(v.number)+"?deleted=true")
}

func (c *client) schema(ctx context.Context, path string) (reply registered, err error) {
	if err = c.do(ctx, http.MethodGet, path, nil, &reply); err == nil && reply.Text == "" {
		err = fmt.Errorf("schema registry %s: %w", c.servers[c.current.Load()].base, errNoRegistry)
	}
	return reply, err
}

// packages has the import that each format needs.
var packages = map[Format]string{Avro: "avro", Protobuf: "protobuf", JSONSchema: "jsonschema"}

// load fetches a schema with its references, and compiles it.
func (r *Registry) load(ctx context.Context, id schemaID) (_ *compiled, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("schema %s: %w", id, err)
		}
	}()
	path := "/schemas/ids/"
	if id.byGUID {
		path = "/schemas/guids/"
	} else if id.number < 0 {
		return nil, broker.ErrUnknownSchema
	}
	reply, err := r.client.schema(ctx, path+id.String())
	if err != nil {
		return nil, err
	}
	name := cmp.Or(reply.Format, Avro)
	format, linked := codec.Formats[string(name)]
	switch {
	case packages[name] == "":
		return nil, fmt.Errorf("its format %.40q is unknown", name)
	case !linked:
		return nil, fmt.Errorf(`%w: the program must import _ "github.com/waybill-go/waybill/schema/%s"`, errors.ErrUnsupported, packages[name])
	}
	source, err := (&references{client: r.client, sources: map[version]*codec.Source{}}).resolve(ctx, reply.Source, 0)
	if err != nil {
		return nil, err
	}
	schema, err := format.Compile(source)
	if err != nil {
		return nil, fmt.Errorf("it isn't valid: %s", err.Error())
	}
	return &compiled{Schema: schema, id: id, format: name, writeRule: reply.writeRule()}, nil
}

// references fetches what one schema refers to.
type references struct {
	client  *client
	sources map[version]*codec.Source // nil while its own references are being fetched
	bytes   int
}

func (refs *references) resolve(ctx context.Context, s Source, depth int) (*codec.Source, error) {
	if refs.bytes += len(s.Text); refs.bytes > maxTextBytes || len(refs.sources) > maxReferences || depth > codec.MaxDepth {
		return nil, fmt.Errorf("its references come to over %d schemas, %d MiB or %d levels", maxReferences, maxTextBytes>>20, codec.MaxDepth)
	}
	source := &codec.Source{Text: s.Text}
	for _, ref := range s.References {
		v := version{ref.Subject, ref.Version}
		used, seen := refs.sources[v]
		if seen && used == nil {
			return nil, fmt.Errorf("subject %.200q refers to itself", ref.Subject)
		}
		if !seen {
			refs.sources[v] = nil
			reply, err := refs.client.version(ctx, v)
			if err != nil {
				return nil, fmt.Errorf("reference to version %d of %.200q: %w", ref.Version, ref.Subject, err)
			}
			if used, err = refs.resolve(ctx, reply.Source, depth+1); err != nil {
				return nil, err
			}
			refs.sources[v] = used
		}
		source.References = append(source.References, codec.Reference{Name: ref.Name, Source: used})
	}
	return source, nil
}
