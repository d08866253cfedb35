package xmltree

import "strings"

// prolog reads up to the root element, and leaves the source in UTF-8.
func (p *parser) prolog() (int, *Error) {
	if err := p.checkSize(); err != nil {
		return 0, err
	}
	i, err := p.decode()
	if err == nil {
		i, err = p.misc(i)
	}
	if err != nil || !p.has(i, "<!DOCTYPE") {
		return i, err
	}
	if i, err = p.doctype(i); err != nil {
		return 0, err
	}
	return p.misc(i)
}

func (p *parser) checkSize() *Error {
	if len(p.src) <= MaxSize {
		return nil
	}
	// Byte order marks, and the other bytes of a wide character, may come first.
	const lead = "\uFEFF\uFFFD\x00" + Space // U+FFFD stands for any byte that isn't UTF-8
	if !strings.HasPrefix(strings.TrimLeft(p.src, lead), "<") && !p.has(0, ebcdicStart) {
		return p.malformed(0, "expected the root element")
	}
	return p.refused(0, "larger than %d MiB", MaxSize>>20)
}

// declaration reads the XML declaration, if there is one.
func (p *parser) declaration() (encoding string, _ int, _ *Error) {
	if !p.has(0, "<?xml") || blank.span(p.src, len("<?xml")) == len("<?xml") {
		return "", 0, nil
	}
	r := prologReader{p: p, i: len("<?xml")}
	version := r.setting("version", "1.0", func(v string) bool {
		minor, ok := strings.CutPrefix(v, "1.")
		return ok && minor != "" && strings.TrimLeft(minor, "0123456789") == ""
	})
	p.xml11 = version == "1.1"
	if r.sees("encoding") {
		encoding = r.setting("encoding", "a name such as UTF-8", func(v string) bool {
			return v != "" && v[0] != '_' && classes[v[0]]&nameStart != 0 && namePart.span(v, 0) == len(v)
		})
	}
	if r.sees("standalone") {
		p.standalone = r.setting("standalone", "yes or no", func(v string) bool { return v == "yes" || v == "no" }) == "yes"
	}
	r.skipSpace()
	r.expect("?>")
	return encoding, r.i, r.err
}

// setting reads one name and value of the XML declaration.
func (r *prologReader) setting(name, valid string, isValid func(string) bool) string {
	r.space()
	r.expect(name)
	r.skipSpace()
	r.expect("=")
	r.skipSpace()
	at := r.i
	value := r.literal()
	if r.err == nil && !isValid(value) {
		r.err = r.p.malformed(at, "the %s must be %s", name, valid)
	}
	return value
}
