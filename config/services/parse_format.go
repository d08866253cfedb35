package services

import (
	"errors"
	"fmt"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/waybill-go/waybill/config"
	"github.com/waybill-go/waybill/xmldoc"
)

// jsonFlows are the names in the property xmljson.usejson.out.forflows: the services that send JSON.
type jsonFlows struct {
	listed       map[string]bool
	byNormalName map[string]string
	source       config.Source
}

func jsonFlowsOf(properties *config.Properties) *jsonFlows {
	names, source := properties.JSONFlows()
	f := &jsonFlows{map[string]bool{}, map[string]string{}, source}
	for _, name := range names {
		f.listed[name], f.byNormalName[normalizeName(name)] = true, name
	}
	return f
}

// readFormat reads the fields format and json, which say whether XML is converted to JSON.
func (p *parser) readFormat(m mapping, service *Service) {
	toJSON, source := p.flows.listed[service.Name], p.flows.source
	// The list may name flows that aren't in this file. A near miss is an error, though: a typo
	// would send XML where JSON is expected.
	if flow, alike := p.flows.byNormalName[normalizeName(service.Name)]; alike && !toJSON && !m.has("format") {
		p.errs = append(p.errs, config.Mistake{File: source.File, Line: source.Line,
			Reason: fmt.Sprintf("the flow %.100q is almost the service %.100q: spell them alike, or give the service a format", flow, service.Name)})
	}
	if toJSON && !m.has("format") {
		m.report("format", "json", source)
	} else {
		format := strings.ToLower(m.text("format", "raw"))
		toJSON = format == "json"
		if !toJSON && format != "" && format != "raw" && format != "xml" {
			m.check("format", errors.New("want json, or raw or xml for the message as it is"))
		}
	}

	j := m.child("json", "keep_root", "arrays", "objects")
	if !toJSON && m.has("json") && !p.propertiesFailed {
		m.check("json", errors.New("it needs format: json"))
	} else if !toJSON {
		return
	}
	service.Sender.JSON = &xmldoc.JSONOptions{KeepRoot: j.flag("keep_root", false), Arrays: readPaths(j, "arrays"), Objects: readPaths(j, "objects")}
}

func readPaths(j mapping, name string) (paths []string) {
	if !j.has(name) {
		return nil
	}
	j.texts(j.field(name), func(path string, source config.Source) {
		if _, err := xmldoc.NewConverter(xmldoc.JSONOptions{Arrays: []string{path}}); err != nil {
			j.fail(source.Line, "%v", err)
		}
		paths = append(paths, path)
		j.report(j.prefix+name, path, source)
	})
	return paths
}

// normalizeName returns a name in lower case and without punctuation, to find near misses.
func normalizeName(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, norm.NFKC.String(name))
}
