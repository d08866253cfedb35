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

// flows are the names that the properties list for JSON.
type flows struct {
	listed    map[string]bool
	byEssence map[string]string
	source    config.Source
}

func flowsOf(properties *config.Properties) *flows {
	names, source := properties.JSONFlows()
	f := &flows{map[string]bool{}, map[string]string{}, source}
	for _, name := range names {
		f.listed[name], f.byEssence[essence(name)] = true, name
	}
	return f
}

func (p *parser) readFormat(s section, service *Service) {
	toJSON, source := p.flows.listed[service.Name], p.flows.source
	// Other flows are none of this file's business, but a slip would send XML where JSON is expected.
	if flow, alike := p.flows.byEssence[essence(service.Name)]; alike && !toJSON && !s.has("format") {
		p.mistakes = append(p.mistakes, config.Mistake{File: source.File, Line: source.Line,
			Reason: fmt.Sprintf("the flow %.100q is almost the service %.100q: spell them alike, or give the service a format", flow, service.Name)})
	}
	if toJSON && !s.has("format") {
		s.report("format", "json", source)
	} else {
		format := strings.ToLower(s.text("format", "raw"))
		if toJSON = format == "json"; !toJSON && format != "" && format != "raw" && format != "xml" {
			s.check("format", errors.New("want json, or raw or xml for the message as it is"))
		}
	}

	j := s.below("json", "keep_root", "arrays", "objects")
	if !toJSON && s.has("json") && !p.blind {
		s.check("json", errors.New("it needs format: json"))
	} else if !toJSON {
		return
	}
	service.Sender.JSON = &xmldoc.JSONOptions{KeepRoot: j.flag("keep_root", false), Arrays: readPaths(j, "arrays"), Objects: readPaths(j, "objects")}
}

func readPaths(j section, name string) (paths []string) {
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

// essence is a name without its case and punctuation.
func essence(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, norm.NFKC.String(name))
}
