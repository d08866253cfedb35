package services

import (
	"errors"
	"slices"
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

	// The services so far: those that take each transactional id, and the first with each outbox destination.
	pools        map[string][]*Service
	destinations map[string]*Service
	flows        *flows
}

func parse(path, text string, properties *config.Properties) (*File, error) {
	p := &parser{document: document{file: path}, properties: properties, pools: map[string][]*Service{}, destinations: map[string]*Service{}}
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
		p.checkFencing(service)
		p.checkOutbox(service)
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
func (p *parser) checkFencing(s *Service) {
	id := s.Transactions.ID
	if !s.Sender.Transactional || id == "" {
		return
	}
	switch i := slices.IndexFunc(p.pools[id], s.sharesServer); {
	case i < 0:
		p.pools[id] = append(p.pools[id], s)
	case p.pools[id][i].Transactions != s.Transactions || !s.sameConnection(p.pools[id][i]):
		p.fail(s.source.Line, "%.100q has the transactional id of %.100q but other settings, so each would fence the other: "+
			"give them the same settings, or different ids", s.Name, p.pools[id][i].Name)
	}
}

// checkOutbox refuses rows that two relays would have to share.
func (p *parser) checkOutbox(s *Service) {
	if other := p.destinations[s.Sender.Destination]; other == nil {
		p.destinations[s.Sender.Destination] = s
	} else if s.atLeastOnce != other.atLeastOnce || !s.sameConnection(other) {
		p.fail(s.source.Line, "%.100q has the outbox destination of %.100q, but other settings", s.Name, other.Name)
	}
	if other := p.destinations[""]; s.unnamedRows && other != nil {
		p.fail(s.source.Line, "%.100q and %.100q both have unnamed_rows", other.Name, s.Name)
	} else if s.unnamedRows {
		p.destinations[""] = s
	}
}
