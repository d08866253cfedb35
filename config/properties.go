package config

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/waybill-go/waybill/config/internal/conftext"
	"github.com/waybill-go/waybill/config/internal/keynames"
)

// Global is the group of whoever names none.
const Global = "global"

const (
	groupPrefix = "kafka.cgrp"
	flowsKey    = "xmljson.usejson.out.forflows"
)

type role string

const (
	producerRole role = "producer"
	consumerRole role = "consumer"
)

// Properties is a loaded properties file. It is safe for concurrent use. The
// nil *Properties has no lines, so overrides must give every setting.
type Properties struct {
	file   string
	groups map[string]map[role][]line

	plain   bool // the file is one client's, without groups
	dialect dialect

	flows       []string
	flowsSource Source
}

var (
	groupKey = regexp.MustCompile(`^(\w+\.\w{4,})\.(.+?)\.(producer|consumer)\.(.+)$`)
	flowName = regexp.MustCompile(`[^,\s]([^,]*[^,\s])?`) // it may have spaces inside
)

// Load reads a properties file of up to 4 MiB, and passes over the lines of
// other products. A file that has no groups is one client's, such as a
// client.properties: its lines are the global group.
//
// A group's keys are checked, and its secrets and stores read, only when it is
// asked for. If the file can be read, the error is [Mistakes].
func Load(path string) (*Properties, error) {
	text, err := conftext.Read(path)
	if err != nil {
		return nil, err
	}
	return parse(path, text)
}

func parse(path, text string) (*Properties, error) {
	p := &Properties{file: path, groups: map[string]map[role][]line{}}
	var mistakes Mistakes
	lines := readLines(path, text, dialect{})
	if len(lines) > maxLines {
		mistakes.add(lines[maxLines].source, "the file has more than %d entries", maxLines)
		return nil, mistakes
	}
	for _, l := range lines {
		// In Sterling's customer_overrides.properties, a key starts with the name of
		// the file it overrides, also when that gives yfs.yfs.
		l.key = strings.TrimPrefix(strings.TrimPrefix(strings.TrimFunc(l.key, invisible), "yfs."), "yfs.")
		parts := groupKey.FindStringSubmatch(l.key)
		switch {
		case parts != nil && parts[1] == groupPrefix:
			id, as := parts[2], role(parts[3])
			if l.key = parts[4]; p.groups[id] == nil {
				p.groups[id] = map[role][]line{}
			}
			p.groups[id][as] = append(p.groups[id][as], l)
		case strings.HasPrefix(strings.ToLower(l.key), groupPrefix+"."), parts != nil && resembles(parts[1], groupPrefix):
			mistakes.add(l.source, "%.100q: want %s.<group>.producer.<key>, or consumer in place of producer", l.key, groupPrefix)
		case l.key == flowsKey:
			r := newReader(producerRole)
			r.put(l)
			p.flows, p.flowsSource = flowName.FindAllString(r.text(flowsKey, nil), -1), r.entries[flowsKey].source
			mistakes = append(mistakes, r.mistakes...)
		case strings.HasPrefix(l.key, "xml") && resembles(l.key, flowsKey):
			mistakes.add(l.source, "%s", conftext.Unknown("key", l.key, []string{flowsKey}))
		}
	}
	if len(p.groups) == 0 && (len(lines) == 0 || slices.ContainsFunc(lines, func(l line) bool { return tellsOfKafka(l.key) })) {
		p.plain, p.dialect = true, dialectOf(lines)
		if p.dialect.librdkafka != nil {
			lines = readLines(path, text, p.dialect)
		}
		lines = slices.DeleteFunc(lines, func(l line) bool { return foreign(l.key) })
		p.groups[Global] = map[role][]line{producerRole: lines, consumerRole: lines}
	}
	if err := mistakes.Err(); err != nil {
		return nil, err
	}
	return p, nil
}

// invisible matches what comes along when a line is pasted, or files are joined.
func invisible(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) }

// resembles reports whether word is one of the choices but for a slip of the hand.
func resembles(word string, choices ...string) bool {
	const slip = 2
	near := slices.DeleteFunc(slices.Clone(choices), func(choice string) bool {
		return max(len(choice)-len(word), len(word)-len(choice)) > 2*slip // an edit may be of a wide character
	})
	_, edits := conftext.Nearest(word, near)
	return edits <= slip
}

// Groups returns the sorted ids of the groups.
func (p *Properties) Groups() []string {
	if p == nil {
		return nil
	}
	return slices.Sorted(maps.Keys(p.groups))
}

// Roles reports whether a group, or Global for "", has producer lines and consumer lines.
func (p *Properties) Roles(group string) (sends, reads bool) {
	if p == nil {
		return false, false
	}
	lines := p.groups[cmp.Or(group, Global)]
	return len(lines[producerRole]) > 0, len(lines[consumerRole]) > 0
}

// NeedsBroker reports whether the file is one client's and has no bootstrap.servers,
// as is usual for Kafka's own tools. An [Override] of that key then gives the address.
func (p *Properties) NeedsBroker() bool {
	return p != nil && p.plain && !slices.ContainsFunc(p.groups[Global][producerRole], func(l line) bool {
		return keynames.Canonical(l.key) == keynames.Servers && strings.TrimSpace(l.value) != ""
	})
}

// JSONFlows returns the services that xmljson.usejson.out.forflows lists, and where it does.
func (p *Properties) JSONFlows() ([]string, Source) {
	if p == nil {
		return nil, Source{}
	}
	return slices.Clone(p.flows), p.flowsSource
}

// reader returns a reader of the group's lines under the overrides.
func (p *Properties) reader(group string, as role, overrides []Override) (*reader, error) {
	p, group = cmp.Or(p, &Properties{}), cmp.Or(group, Global)
	if p.groups[group] == nil && group != Global {
		return nil, Mistakes{{File: p.file, Reason: conftext.Unknown("config group", group, p.Groups())}}
	}
	r := newReader(as)
	r.file, r.group, r.dialect, r.needsBroker = p.file, group, p.dialect, p.NeedsBroker()
	for _, l := range p.groups[group][as] {
		r.put(l)
	}
	for _, o := range overrides {
		r.put(line{key: o.Key, value: o.Value, source: Source{File: o.File, Line: o.Line, Override: true}})
	}
	return r, nil
}

func list(value string) []string {
	return strings.FieldsFunc(value, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}
