package services

import (
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/config"
	"github.com/waybill-go/waybill/config/internal/configfile"
)

// A parser turns a services file into a File, and collects every error on the way. Load uses one.
type parser struct {
	document
	properties *config.Properties
	// propertiesFailed is set if the properties can't be loaded. Errors that only follow from that are left out.
	propertiesFailed bool
	stopped          bool // the rest of the file is not checked

	// The services so far, by transactional id, and the first of them with each outbox destination.
	transactionalIDs map[string][]*Service
	destinations     map[string]*Service
	groups           map[string][]*ConsumerService // the consumers so far
	flows            *jsonFlows

	noProperties    *config.Properties
	defaultRegistry []config.Override // the keys of the file's own field registry
	registries      []broker.Registry // those in use so far
}

func parse(path, text string, properties *config.Properties) (*File, error) {
	p := &parser{document: document{file: path}, properties: properties, transactionalIDs: map[string][]*Service{}, destinations: map[string]*Service{}, groups: map[string][]*ConsumerService{}}
	if i := strings.IndexRune(text, utf8.RuneError); i >= 0 { // a replaced character would silently change a key or a header
		p.fail(lineAt(text, i), "a character can't be read: keep the file in one encoding")
		return nil, p.errs
	}
	root := p.root(text)
	if root == nil {
		return nil, p.errs.Err()
	}
	top := p.mapping(field{"the file", root.Line, root}, "", new([]config.Setting), "version", "properties", "registry", "senders", "consumers")
	if version := top.text("version", ""); version != "" && version != "1" {
		return nil, config.Mistakes{{File: path, Line: top.field("version").line, Reason: "version: this release reads version 1"}}
	}
	if properties == nil && top.has("properties") {
		p.loadProperties(top)
	}

	p.flows = jsonFlowsOf(p.properties)
	p.noProperties, p.defaultRegistry = new(config.Properties), p.registryKeys(top)

	f, senderLines := new(File), map[string]int{}
	p.eachService(top.field("senders"), func(declared field) []config.Setting {
		service := p.service(declared)
		p.checkTransactionalID(service)
		p.checkOutbox(service)
		service.file, f.services, senderLines[declared.name] = f, append(f.services, service), declared.line
		return service.Settings
	})
	p.eachService(top.field("consumers"), func(declared field) []config.Setting {
		if line := senderLines[declared.name]; line != 0 {
			p.fail(declared.line, "%.100q is also a sender, on line %d", declared.name, line)
		}
		service := p.consumer(declared)
		p.checkGroup(service)
		service.file, f.consumers = f, append(f.consumers, service)
		return service.Settings
	})
	if len(f.services)+len(f.consumers) == 0 && len(p.errs) == 0 {
		p.fail(max(top.field("senders").line, root.Line), "the file declares no senders and no consumers")
	}
	if err := p.errs.Err(); err != nil {
		return nil, err
	}
	f.registries = p.registries
	return f, nil
}

// eachService calls read for each entry of a section, until the file has too many errors or settings.
func (p *parser) eachService(section field, read func(declared field) []config.Setting) {
	for _, declared := range p.fields(section) {
		switch {
		case p.stopped:
			return
		case p.tooManyErrors():
			p.errs, p.stopped = append(p.errs, config.Mistake{File: p.file, Line: declared.line, Reason: configfile.TooManyMistakes}), true
		default:
			p.stopped = !p.grow(declared.line, sizeOf(read(declared)))
		}
	}
}

func (p *parser) loadProperties(top mapping) {
	if name := top.text("properties", ""); name != "" {
		var err error
		p.properties, err = config.Load(configfile.ResolvePath(p.file, name))
		p.addErrors(top.field("properties").line, err)
	}
	p.propertiesFailed = p.properties == nil
}

// addErrors records err, which may be nil or a config.Mistakes. A mistake without a line gets the
// given one.
func (p *parser) addErrors(line int, err error) {
	errs, ok := errors.AsType[config.Mistakes](err)
	if !ok && err != nil {
		p.fail(line, "%v", err)
	}
	for _, m := range errs {
		if m.Line == 0 {
			p.fail(line, "%s", m.Reason)
		} else {
			p.errs = append(p.errs, m)
		}
	}
}

// checkTransactionalID refuses two services with the same transactional id on one cluster that can't
// share their producers. Each would fence the other.
func (p *parser) checkTransactionalID(s *Service) {
	id := s.Transactions.ID
	if !s.Sender.Transactional || id == "" {
		return
	}
	switch i := slices.IndexFunc(p.transactionalIDs[id], func(other *Service) bool { return s.sharesServer(&other.connection) }); {
	case i < 0:
		p.transactionalIDs[id] = append(p.transactionalIDs[id], s)
	case p.transactionalIDs[id][i].Transactions != s.Transactions || !s.sameSettings(&p.transactionalIDs[id][i].connection):
		p.fail(s.source.Line, "%.100q has the transactional id of %.100q but other settings, so each would fence the other: "+
			"give them the same settings, or different ids", s.Name, p.transactionalIDs[id][i].Name)
	}
}

// checkOutbox refuses two services with the same outbox destination and different settings, since only
// one relay can send a destination's rows.
func (p *parser) checkOutbox(s *Service) {
	if other := p.destinations[s.Sender.Destination]; other == nil {
		p.destinations[s.Sender.Destination] = s
	} else if s.atLeastOnce != other.atLeastOnce || !s.sameSettings(&other.connection) {
		p.fail(s.source.Line, "%.100q has the outbox destination of %.100q, but other settings", s.Name, other.Name)
	}
	if other := p.destinations[""]; s.unnamedRows && other != nil {
		p.fail(s.source.Line, "%.100q and %.100q both have unnamed_rows", other.Name, s.Name)
	} else if s.unnamedRows {
		p.destinations[""] = s
	}
}
