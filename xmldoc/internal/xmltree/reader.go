package xmltree

// A reader reads the declarations of the prolog, where speed matters little.
// After the first error it matches nothing, so a grammar rule reads straight
// through and the caller checks once.
type reader struct {
	p   *parser
	i   int
	err *Error
}

func (r *reader) fail(want string) {
	if r.err == nil {
		r.err = r.p.expected(r.i, want)
	}
}

// refuse rejects what is declared at offset at.
func (r *reader) refuse(at int, format string, args ...any) {
	if r.err == nil {
		r.err = r.p.refused(at, format, args...)
	}
}

// sees reports whether s comes next, after any white space.
func (r *reader) sees(s string) bool {
	return r.err == nil && r.p.has(blank.span(r.p.src, r.i), s)
}

// accept reads the first of the choices that comes next.
func (r *reader) accept(choices ...string) bool {
	for _, s := range choices {
		if r.err == nil && r.p.has(r.i, s) {
			r.i += len(s)
			return true
		}
	}
	return false
}

func (r *reader) expect(s string) {
	if !r.accept(s) {
		r.fail(s)
	}
}

func (r *reader) skipSpace() (found bool) {
	start := r.i
	r.i = blank.span(r.p.src, start)
	return r.i > start
}

func (r *reader) space() {
	if !r.skipSpace() {
		r.fail("a space")
	}
}

func (r *reader) name() string {
	if r.err != nil {
		return ""
	}
	var n name
	n, r.err = r.p.name(r.i)
	r.i = int(n.to)
	return r.p.spelled(n)
}

// literal reads a quoted string.
func (r *reader) literal() string {
	if !r.accept(`"`, "'") {
		r.fail("a value in straight quotes")
		return ""
	}
	var body span
	body, r.i, r.err = r.p.until(r.i, r.p.src[r.i-1:r.i])
	return r.p.src[body.from:body.to]
}
