package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/waybill-go/waybill/config/internal/configfile"
	"github.com/waybill-go/waybill/config/internal/keynames"
)

const (
	// jaasFileKey is a system property to Java. Here it is a key, since there is no JVM to pass it to.
	jaasFileKey = "java.security.auth.login.config"
	jaasSection = "KafkaClient"
)

// jaasFileName matches names such as jaas.conf, kafka_client_jaas.conf and client.jaas.
var jaasFileName = regexp.MustCompile(`(?i)^([^.].*[._-])?jaas(\.conf|\.config)?$`)

// loginKeys are the keys that give a login without a JAAS file.
var loginKeys = []string{jaasKey, "sasl.username", "sasl.password", keynames.ClientID, keynames.ClientSecret, principalKey, keytabKey}

// addJAASFile gives sasl.jaas.config the login module of a JAAS file, if the keys have no credentials. The entry
// has that file as its source, so it is checked, reported and protected from overrides as a line is.
func (r *keyReader) addJAASFile(m mechanism) {
	removed := r.entries[jaasKey] != nil && r.entries[jaasKey].source.Override
	tokenFile := r.has(tokenURLKey) && strings.HasPrefix(strings.TrimSpace(r.entries[tokenURLKey].value), "file:")
	if slices.ContainsFunc(loginKeys, r.has) || tokenFile || removed && !r.has(jaasFileKey) {
		return
	}
	path, modules := r.findJAASFile()
	if path == "" {
		return
	}
	if len(modules) > 1 {
		modules = slices.DeleteFunc(modules, func(module jaasModule) bool {
			class, _, _ := parseJAAS(module.text)
			return !m.fits(class)
		})
	}
	if len(modules) != 1 {
		r.failJAASFile(Source{File: path}, "%s must have one login module for this %s, such as %s, and has %d",
			jaasSection, mechanismKey, m.modules[0], len(modules))
		return
	}
	source := Source{File: path, Line: modules[0].line, Override: r.has(jaasFileKey) && r.entries[jaasFileKey].source.Override}
	r.add(line{key: jaasKey, value: modules[0].text, source: source})
	r.note(jaasKey, "the section "+jaasSection+" of that file")
}

// findJAASFile returns the file that jaasFileKey names, or else the only one beside the properties with a
// KafkaClient section. It returns "" if there is none, or after an error.
func (r *keyReader) findJAASFile() (path string, modules []jaasModule) {
	var candidates, found []string
	named := r.text(jaasFileKey, nil) != ""
	if named {
		candidates = []string{r.storePath(jaasFileKey, r.text(jaasFileKey, nil))}
	} else if r.file != "" {
		entries, _ := os.ReadDir(filepath.Dir(r.file)) // a folder that can't be listed offers no file
		for _, e := range entries {
			if !e.IsDir() && jaasFileName.MatchString(e.Name()) {
				candidates = append(candidates, configfile.ResolvePath(r.file, e.Name()))
			}
		}
	}
	for _, candidate := range candidates {
		text, err := configfile.Read(candidate)
		if err == nil && strings.TrimSpace(text) == "" { // passing over it could log in with the default credentials
			err = fmt.Errorf("%s is empty", candidate)
		}
		if err != nil {
			r.failJAASFile(Source{File: r.file}, "read a JAAS file: %v", err)
			return "", nil
		}
		section, line, err := parseJAASFile(text)
		if err != nil {
			r.failJAASFile(Source{File: candidate, Line: line}, "%v", err)
			return "", nil
		}
		if line > 0 {
			found, modules = append(found, candidate), section
		}
	}
	switch {
	case len(found) == 1:
		return found[0], modules
	case len(found) > 1:
		r.failJAASFile(Source{File: r.file}, "%s each have a %s section: name one in %s", strings.Join(found, " and "), jaasSection, jaasFileKey)
	case named:
		r.failJAASFile(r.entries[jaasFileKey].source, "%s has no %s section", candidates[0], jaasSection)
	}
	return "", nil
}

// failJAASFile records an error, and keeps the login that is then missing from adding another.
func (r *keyReader) failJAASFile(at Source, format string, args ...any) {
	r.errs.add(at, format, args...)
	r.add(line{key: jaasKey, source: at})
	r.entries[jaasKey].used, r.entries[jaasKey].failed = true, true
}

// A jaasModule is the text of one login module, in the form of sasl.jaas.config.
type jaasModule struct {
	text string
	line int
}

var (
	jaasVariable    = regexp.MustCompile(`\$\{[^\s{}]*\}`)
	jaasSectionText = regexp.MustCompile(`^\s*([^\s{};]+)\s*\{([^{}]*)\}\s*;?`)
	jaasModuleText  = regexp.MustCompile(`[^\s;][^;]*;?`)
)

// parseJAASFile returns the modules of the KafkaClient section and its line, which is 0 if there is none. With an
// error it returns that error's line. Errors quote nothing, since any part may be a password.
func parseJAASFile(text string) (modules []jaasModule, line int, err error) {
	// The outline has the same offsets as the text, but no brace or semicolon that is in a comment or a value.
	outline := jaasLexeme.ReplaceAllStringFunc(text, func(lexeme string) string {
		switch lexeme[0] {
		case '/':
			return strings.Repeat(" ", len(lexeme))
		case '"', '\'':
			return strings.Repeat("x", len(lexeme))
		}
		return jaasVariable.ReplaceAllStringFunc(lexeme, func(variable string) string { return strings.Repeat("x", len(variable)) })
	})
	lineAt := func(offset int) int { return 1 + strings.Count(text[:offset], "\n") }
	for at := 0; ; {
		at = len(outline) - len(strings.TrimLeft(outline[at:], " \t\r\n\f"))
		if at == len(outline) {
			return modules, line, nil
		}
		match := jaasSectionText.FindStringSubmatchIndex(outline[at:])
		if match == nil {
			return nil, lineAt(at), errors.New("want a section, as in KafkaClient { <login module> required ...; }; with each quote closed, and // for a comment")
		}
		if name := text[at+match[2] : at+match[3]]; strings.Trim(name, `"'`) == jaasSection {
			if line > 0 {
				return nil, lineAt(at), fmt.Errorf("line %d has a %s section too: keep one", line, jaasSection)
			}
			line = lineAt(at)
			const maxModules = 100
			body := at + match[4]
			for _, module := range jaasModuleText.FindAllStringIndex(outline[body:at+match[5]], maxModules+1) {
				modules = append(modules, jaasModule{text[body+module[0] : body+module[1]], lineAt(body + module[0])})
			}
			if len(modules) > maxModules {
				return nil, line, fmt.Errorf("%s has more than %d login modules", jaasSection, maxModules)
			}
		}
		at += match[1]
	}
}
