package services

import (
	"errors"
	"strings"
	"unicode/utf8"

	"github.com/waybill-go/waybill/config"
	"github.com/waybill-go/waybill/config/internal/conftext"
)

// A parser turns a document into services.
type parser struct {
	document
	properties *config.Properties
	// blind is set when the properties can't be loaded, so that what follows from that goes unreported.
	blind bool
	flows *flows
}

func parse(path, text string, properties *config.Properties) (*File, error) {
	p := &parser{document: document{file: path}, properties: properties}
	if i := strings.IndexRune(text, utf8.RuneError); i >= 0 { // it would change a key or a header unnoticed
		p.fail(lineAt(text, i), "a character can't be read: keep the file in one encoding")
		return nil, p.mistakes
	}
	root := p.root(text)
	if root == nil {
		return nil, p.mistakes.Err()
	}
	top := p.section(field{"the file", root.Line, root}, "", new([]config.Setting), "version", "properties", "senders")
	if version := top.text("version", ""); version != "" && version != "1" {
		return nil, config.Mistakes{{File: path, Line: top.field("version").line, Reason: "version: this release reads version 1"}}
	}
	if properties == nil && top.has("properties") {
		p.loadProperties(top)
	}

	p.flows = flowsOf(p.properties)

	f := new(File)
	for _, declared := range p.fields(top.field("senders")) {
		if p.exhausted() {
			p.mistakes = append(p.mistakes, config.Mistake{File: path, Line: declared.line, Reason: conftext.TooManyMistakes})
			break
		}
		service := p.service(declared)
		if !p.grow(declared.line, sizeOf(service.Settings)) {
			break
		}
		p.checkFencing(service, f.services)
		p.checkOutbox(service, f.services)
		service.file, f.services = f, append(f.services, service)
	}
	if len(f.services) == 0 && len(p.mistakes) == 0 {
		p.fail(max(top.field("senders").line, root.Line), "the file declares no senders")
	}
	if err := p.mistakes.Err(); err != nil {
		return nil, err
	}
	return f, nil
}

func (p *parser) loadProperties(top section) {
	if name := top.text("properties", ""); name != "" {
		var err error
		p.properties, err = config.Load(conftext.Beside(p.file, name))
		p.adopt(top.field("properties").line, err)
	}
	p.blind = p.properties == nil
}

// adopt takes over the mistakes in err. Those without a line get the given one.
func (p *parser) adopt(line int, err error) {
	mistakes, ok := errors.AsType[config.Mistakes](err)
	if !ok && err != nil {
		p.fail(line, "%v", err)
	}
	for _, m := range mistakes {
		if m.Line == 0 {
			p.fail(line, "%s", m.Reason)
		} else {
			p.mistakes = append(p.mistakes, m)
		}
	}
}

// checkFencing refuses a transactional id that two pools would take from each other.
func (p *parser) checkFencing(s *Service, earlier []*Service) {
	if !s.Sender.Transactional || s.Transactions.ID == "" {
		return
	}
	for _, other := range earlier {
		if s.sharesServer(other) && other.Sender.Transactional && other.Transactions.ID == s.Transactions.ID &&
			(other.Transactions != s.Transactions || !s.sameConnection(other)) {
			p.fail(s.source.Line, "%.100q has the transactional id of %.100q but other settings, so each would fence the other: "+
				"give them the same settings, or different ids", s.Name, other.Name)
			return
		}
	}
}
