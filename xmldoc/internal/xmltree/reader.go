package xmltree

// A prologReader reads the declarations of the prolog, where speed matters little.
// After the first error it matches nothing, so a grammar rule reads straight
// through and the caller checks once.
type prologReader struct {
	p   *parser
	i   int
	err *Error
}

func (r *prologReader) fail(want string) {
	if r.err == nil {
		r.err = r.p.expected(r.i, want)
	}
}

// refuse rejects what is declared at offset at.
func (r *prologReader) refuse(at int, format string, args ...any) {
	if r.err == nil {
		r.err = r.p.refused(at, format, args...)
	}
}

// sees reports whether s comes next, after any white space.
func (r *prologReader) sees(s string) bool {
	return r.err == nil && r.p.has(blank.span(r.p.src, r.i), s)
}

// accept reads the first of the choices that comes next.
func (r *prologReader) accept(choices ...string) bool {
	for _, s := range choices {
		if r.err == nil && r.p.has(r.i, s) {
			r.i += len(s)
			return true
		}
	}
	return false
}

func (r *prologReader) expect(s string) {
	if !r.accept(s) {
		r.fail(s)
	}
}

func (r *prologReader) skipSpace() (found bool) {
	start := r.i
	r.i = blank.span(r.p.src, start)
	return r.i > start
}

func (r *prologReader) space() {
	if !r.skipSpace() {
		r.fail("a space")
	}
}

func (r *prologReader) name() string {
	if r.err != nil {
		return ""
	}
	var n name
	n, r.err = r.p.name(r.i)
	r.i = int(n.to)
	return r.p.qualifiedName(n)
}

// literal reads a quoted string.
func (r *prologReader) literal() string {
	if !r.accept(`"`, "'") {
		r.fail("a value in straight quotes")
		return ""
	}
	var body span
	body, r.i, r.err = r.p.readUntil(r.i, r.p.src[r.i-1:r.i])
	return r.p.src[body.from:body.to]
}
