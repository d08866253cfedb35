package main

import (
	"cmp"
	"errors"
	"maps"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/config"
	"github.com/waybill-go/waybill/internal/secret"
)

// configCmd is "waybill config". It prints the settings of a services file, a config group or a broker
// URL, and connects to nothing.
type configCmd struct {
	serviceFlags
	Role string `enum:"producer,consumer," default:"" placeholder:"producer|consumer" help:"The settings of a config group to show. Default: those that it has."`
	formatFlag
}

// A settingLine is one row of the output. Scope is a role, a service's name, "url" or "registry".
type settingLine struct {
	Scope   string `json:"scope"`
	Key     string `json:"key"`
	Value   string `json:"value"`
	Source  string `json:"source"`
	Ignored bool   `json:"ignored"`
	Note    string `json:"note,omitzero"`
}

func settingLines(scope string, settings []config.Setting) (lines []settingLine) {
	for _, s := range settings {
		lines = append(lines, settingLine{scope, s.Key, s.Value, s.Source.String(), s.Ignored, s.Note})
	}
	return lines
}

func (c *configCmd) Run(a *app) error {
	lines, err := c.settings(a)
	if err != nil {
		return err
	}
	ofRegistry, err := a.registrySettings(lines)
	if err != nil {
		return err
	}
	lines = append(lines, ofRegistry...)
	if c.Format == "jsonl" {
		for _, line := range lines {
			err = cmp.Or(err, a.printJSON(line))
		}
		return err
	}
	rows := [][]any{{"SCOPE", "KEY", "VALUE", "SOURCE"}}
	for _, l := range lines {
		if l.Ignored {
			l.Source += ", ignored"
		}
		if l.Note != "" {
			l.Source += ": " + l.Note
		}
		rows = append(rows, []any{l.Scope, l.Key, l.Value, l.Source})
	}
	return a.printTable(rows)
}

func (c *configCmd) settings(a *app) ([]settingLine, error) {
	if c.Services+c.Service != "" {
		return c.serviceSettings(a)
	}
	file, err := a.propertiesFile()
	if err != nil {
		return nil, err
	}
	if file == nil {
		return a.urlSettings()
	}
	var (
		lines []settingLine
		errs  []error
	)
	sends, reads := file.Roles(a.ConfigGroup)
	if c.Role != "" {
		sends, reads = c.Role == "producer", c.Role == "consumer"
	}
	if sends || !reads { // if the group has no lines at all, Producer reports that
		p, err := file.Producer(a.ConfigGroup, file.address...)
		errs = append(errs, err)
		if err == nil {
			lines = append(lines, settingLines("producer", p.Settings)...)
		}
	}
	if reads {
		p, err := file.Consumer(a.ConfigGroup, file.address...)
		errs = append(errs, err)
		if err == nil {
			lines = append(lines, settingLines("consumer", p.Settings)...)
		}
	}
	return lines, errors.Join(errs...)
}

// serviceSettings lists the service that is named, or else all.
func (c *configCmd) serviceSettings(a *app) (lines []settingLine, err error) {
	file, err := c.load(a)
	if err != nil {
		return nil, err
	}
	names := append(file.Names(), file.ConsumerNames()...)
	if c.Service != "" {
		names = []string{c.Service}
	}
	for _, name := range names {
		if declared, err := file.Consumer(name); err == nil {
			lines = append(lines, settingLines(name, declared.Settings)...)
			continue
		}
		service, err := file.Service(name)
		if err != nil {
			return nil, err
		}
		lines = append(lines, settingLines(name, service.Settings)...)
	}
	return lines, nil
}

// urlSettings lists the settings in the broker URL, and the credentials that the environment adds to
// it.
func (a *app) urlSettings() ([]settingLine, error) {
	u, err := broker.ParseURL(a.url())
	if err != nil {
		return nil, err
	}
	source := a.urlSource()
	lines := []settingLine{{Scope: "url", Key: "broker", Value: u.Scheme + "://" + u.Host + u.Path, Source: source}}
	add := func(key, value, source string) {
		if secret.InURL(key) {
			value = secret.Hidden
		}
		lines = append(lines, settingLine{Scope: "url", Key: key, Value: value, Source: source})
	}
	query := u.Query()
	if u.User != nil {
		query.Set("user", u.User.Username())
		if password, set := u.User.Password(); set {
			query.Set("password", password)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(query)) {
		add(key, query.Get(key), source)
	}
	for _, key := range []string{"user", "password", "token"} {
		name := cmp.Or(query.Get(key+"_env"), "WAYBILL_"+strings.ToUpper(key))
		if value := os.Getenv(name); value != "" && !query.Has(key) {
			add(key, value, "$"+name)
		}
	}
	return lines, nil
}

// registrySettings lists the registry of the flags and the environment. ofFile are the other lines.
func (a *app) registrySettings(ofFile []settingLine) (lines []settingLine, _ error) {
	r, err := a.registry(nil) // refuses a URL whose password could show as its host or path
	if r == nil {
		return nil, err
	}
	defer r.Close()
	addresses, source := a.Registry, "--registry"
	if addresses == "" {
		addresses, source = os.Getenv("WAYBILL_REGISTRY"), "$WAYBILL_REGISTRY"
	}
	var note string
	if slices.ContainsFunc(ofFile, func(l settingLine) bool { return l.Key == "schema.registry.url" }) {
		note = "only where the file has no registry"
	}
	add := func(key, value, source string) {
		lines = append(lines, settingLine{Scope: "registry", Key: key, Value: value, Source: source, Note: note})
	}
	for address := range strings.SplitSeq(addresses, ",") {
		u, _ := url.Parse(strings.TrimSpace(address))
		if u == nil || u.Host == "" {
			continue
		}
		add("url", u.Scheme+"://"+u.Host+u.Path, source)
		if u.User != nil {
			add("login", secret.Hidden, source)
		}
	}
	if os.Getenv("WAYBILL_REGISTRY_TOKEN") != "" {
		add("token", secret.Hidden, "$WAYBILL_REGISTRY_TOKEN")
	}
	if a.RegistryKeys {
		add("keys", "true", "--registry-keys")
	}
	return lines, nil
}
