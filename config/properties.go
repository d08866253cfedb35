package config

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/config/internal/configfile"
	"github.com/waybill-go/waybill/config/internal/keynames"
)

// Global is the config group that is used when none is named.
const Global = "global"

const (
	groupPrefix = "kafka.cgrp"
	flowsKey    = "xmljson.usejson.out.forflows"
)

// A role is the part of a key that says whether it is for producers or for consumers.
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

	ungrouped  bool // the file has no config groups, like a client.properties
	clientKind clientKind

	flows       []string // the services that send JSON
	flowsSource Source

	registries map[string]broker.Registry // by their settings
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
	text, err := configfile.Read(path)
	if err != nil {
		return nil, err
	}
	return parse(path, text)
}

func parse(path, text string) (*Properties, error) {
	p := &Properties{file: path, groups: map[string]map[role][]line{}, registries: map[string]broker.Registry{}}
	var errs Mistakes
	lines := readLines(path, text, clientKind{})
	if len(lines) > maxLines {
		errs.add(lines[maxLines].source, "the file has more than %d entries", maxLines)
		return nil, errs
	}
	for _, l := range lines {
		// In Sterling's customer_overrides.properties, each key is prefixed with the name of the
		// file that it overrides. So a key of yfs.properties starts with yfs. or with yfs.yfs.
		l.key = strings.TrimPrefix(strings.TrimPrefix(strings.TrimFunc(l.key, isInvisible), "yfs."), "yfs.")
		parts := groupKey.FindStringSubmatch(l.key)
		switch {
		case parts != nil && parts[1] == groupPrefix:
			id, forRole := parts[2], role(parts[3])
			l.key = parts[4]
			if p.groups[id] == nil {
				p.groups[id] = map[role][]line{}
			}
			p.groups[id][forRole] = append(p.groups[id][forRole], l)
		case strings.HasPrefix(strings.ToLower(l.key), groupPrefix+"."), parts != nil && resembles(parts[1], groupPrefix):
			errs.add(l.source, "%.100q: want %s.<group>.producer.<key>, or consumer in place of producer", l.key, groupPrefix)
		case l.key == flowsKey:
			r := newKeyReader(producerRole)
			r.add(l)
			p.flows, p.flowsSource = flowName.FindAllString(r.text(flowsKey, nil), -1), r.entries[flowsKey].source
			errs = append(errs, r.errs...)
		case strings.HasPrefix(l.key, "xml") && resembles(l.key, flowsKey):
			errs.add(l.source, "%s", configfile.Unknown("key", l.key, []string{flowsKey}))
		}
	}
	if len(p.groups) == 0 && (len(lines) == 0 || slices.ContainsFunc(lines, func(l line) bool { return isKafkaKey(l.key) })) {
		p.ungrouped, p.clientKind = true, detectClientKind(lines)
		if p.clientKind.librdkafka != nil {
			lines = readLines(path, text, p.clientKind)
		}
		lines = slices.DeleteFunc(lines, func(l line) bool { return isOtherProductsKey(l.key) })
		p.groups[Global] = map[role][]line{producerRole: lines, consumerRole: lines}
	}
	if err := errs.Err(); err != nil {
		return nil, err
	}
	return p, nil
}

// isInvisible matches spaces and zero-width characters, such as a byte order mark. They get into a key
// when a line is pasted or files are joined.
func isInvisible(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) }

// resembles reports whether word is one of the choices, or a likely typo for one.
func resembles(word string, choices ...string) bool {
	const maxEdits = 2
	near := slices.DeleteFunc(slices.Clone(choices), func(choice string) bool {
		return max(len(choice)-len(word), len(word)-len(choice)) > 2*maxEdits // lengths are in bytes, and one edit may change a two-byte character
	})
	_, edits := configfile.Nearest(word, near)
	return edits <= maxEdits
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
	return p != nil && p.ungrouped && !slices.ContainsFunc(p.groups[Global][producerRole], func(l line) bool {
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

// keyReader returns a keyReader for one role of a group, with the overrides applied.
func (p *Properties) keyReader(group string, forRole role, overrides []Override) (*keyReader, error) {
	p, group = cmp.Or(p, &Properties{}), cmp.Or(group, Global)
	if p.groups[group] == nil && group != Global {
		return nil, Mistakes{{File: p.file, Reason: configfile.Unknown("config group", group, p.Groups())}}
	}
	r := newKeyReader(forRole)
	r.file, r.group, r.clientKind, r.needsBroker = p.file, group, p.clientKind, p.NeedsBroker()
	r.registry.owner = p
	for _, l := range p.groups[group][forRole] {
		r.add(l)
	}
	for _, o := range overrides {
		r.add(o.line())
	}
	return r, nil
}

// splitList splits a value at commas and spaces.
func splitList(value string) []string {
	return strings.FieldsFunc(value, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}
