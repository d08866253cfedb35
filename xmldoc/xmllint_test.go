package xmldoc_test

import (
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/antchfx/xmlquery"

	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/xmldoc"
)

var seeds = flag.Int("seeds", 60, "how many documents to generate for each comparison with xmllint")

func xmllint(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	expect.Program(t, "xmllint")
	return exec.CommandContext(t.Context(), "xmllint", append([]string{"--nonet", "--nocdata"}, args...)...)
}

// theirAnswers evaluates each expression as a string, all in one process.
func theirAnswers(t *testing.T, doc string, exprs []expression) []string {
	t.Helper()
	var all strings.Builder
	for _, e := range exprs {
		fmt.Fprintf(&all, "%s,'§',", e.theirs)
	}
	cmd := xmllint(t, "--xpath", "concat("+all.String()+"'')", "-")
	cmd.Stdin = strings.NewReader(doc)
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		t.Fatalf("xmllint: %.500s", exit.Stderr)
	}
	answers := strings.Split(string(out), "§")
	if err != nil || len(answers) != len(exprs)+1 {
		t.Fatalf("xmllint gave %d answers to %d expressions: %v", len(answers)-1, len(exprs), err)
	}
	return answers
}

func TestExpressionsAgreeWithXmllint(t *testing.T) {
	answers, telling := 0, 0
	for seed := range *seeds {
		g := &generator{Rand: rand.New(rand.NewPCG(uint64(seed), 1))}
		g.namespaces = pick(g, nil, nil, map[string]string{"p": "urn:2", "q": "urn:1"}, map[string]string{"": "urn:3", "p": "urn:1", "q": "urn:4"})
		doc := g.document()
		var exprs []expression
		for range 15 {
			c := scope{depth: 1 + g.IntN(3)}
			set := g.nodes(c)
			exprs = append(exprs, set, spell("count(%s)", set), spell("(%s)[last()]/ancestor-or-self::*[1]/@id", set),
				g.number(c), g.string(c), g.boolean(c))
		}
		for _, e := range exprs {
			exprs = append(exprs, spell("boolean(%s)", e))
		}
		want, half := theirAnswers(t, doc, exprs), len(exprs)/2

		parsed := parse(t, doc)
		node, err := xmlquery.Parse(strings.NewReader(doc))
		if err != nil {
			t.Fatal(err)
		}
		for i, e := range exprs[:half] {
			path := compile(t, e.ours, g.namespaces)
			got, _, valueErr := path.Value(t.Context(), parsed)
			holds, testErr := path.Test(t.Context(), parsed)
			key, keyErr := path.NodeKey(node)
			if err := errors.Join(valueErr, testErr, keyErr); err != nil {
				t.Fatal(err)
			}
			if !sameAnswer(got, want[i]) || strconv.FormatBool(holds) != want[half+i] || string(key) != strings.Trim(got, " \t\r\n") {
				t.Errorf("seed %d: %s with %v\nValue %q, Test %t, NodeKey %q; xmllint %q, %s\non %q",
					seed, path, g.namespaces, got, holds, key, want[i], want[half+i], doc)
			}
			answers++
			if holds {
				telling++
			}
		}
	}
	t.Logf("%d expressions, %d of them true or not empty", answers, telling)
	if telling < answers/3 {
		t.Error("too few of the generated expressions find anything")
	}
}

// sameAnswer allows for libxml2's rounding of fractions and large numbers.
func sameAnswer(ours, theirs string) bool {
	a, errA := strconv.ParseFloat(ours, 64)
	b, errB := strconv.ParseFloat(theirs, 64)
	rounded := errA == nil && errB == nil && (len(ours) > 15 || strings.Contains(theirs, "e"))
	return ours == theirs || rounded && math.Abs(a-b) <= math.Abs(a)*1e-13
}

const prolog = `<?xml version="1.0" standalone="no"?><!DOCTYPE a PUBLIC "-//W//a" 'a.dtd' [<!ELEMENT a (b|(c,d?)+)*><!ELEMENT b (#PCDATA|c)*>` +
	`<!ATTLIST a x CDATA #IMPLIED y (u|v) #REQUIRED><!--c--><?p q?><!NOTATION n PUBLIC "n">]>`

// damage makes one small edit.
func (g *generator) damage(doc string) string {
	at := g.IntN(len(doc))
	edit := pick(g, "", "", "", "<", ">", "&", ";", `"`, "'", "/", "=", " ", ":", "-", "--", "]]>", "?", "!", "1", "x", "×", "é", "(", "|",
		"\x01", "\xFF", "\uFFFE", "&#0;", "&#65;", ` x="1"`, ` q:x="1"`, ` xmlns:q="urn:1"`, ` xmlns:q=""`, "<b>", "</a>")
	damaged := doc[:at] + edit + doc[min(len(doc), at+g.IntN(3)):]
	if edit == ":" && at < len(prolog) || overlooked.MatchString(damaged) {
		return doc
	}
	return damaged
}

// overlooked matches the faults that libxml2 lets pass, as it does a stray
// colon in a DOCTYPE.
var overlooked = regexp.MustCompile(`version="1\."|<!DOCTYPE\S|dtd' ?>\[`)

func TestWellFormednessAgreesWithXmllint(t *testing.T) {
	complaint := regexp.MustCompile(`(?m)^(\d+):\d+: (parser|namespace) error : (.*)`)
	accepted, rejected := 0, 0
	for seed := range max(1, *seeds/10) {
		g := &generator{Rand: rand.New(rand.NewPCG(uint64(seed), 2))}
		whole := pick(g, g.document(), prolog+g.element(3, rootDeclarations))
		cmd := xmllint(t, "--noout")
		cmd.Dir = t.TempDir()
		docs := make([]string, 300)
		for i := range docs {
			docs[i] = g.damage(whole)
			cmd.Args = append(cmd.Args, strconv.Itoa(i))
			if err := os.WriteFile(filepath.Join(cmd.Dir, strconv.Itoa(i)), []byte(docs[i]), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		out, _ := cmd.CombinedOutput() // it fails if any document does
		faults := map[string]string{}
		for _, m := range complaint.FindAllStringSubmatch(string(out), -1) {
			// The standard does not ask a parser to check the syntax of a URI.
			if !strings.Contains(m[3], "valid URI") {
				faults[m[1]] = m[3]
			}
		}
		for i, doc := range docs {
			parsed, err := xmldoc.Parse([]byte(doc))
			parsed.Release()
			switch fault := faults[strconv.Itoa(i)]; {
			case err == nil && fault == "":
				accepted++
			case err != nil && fault != "":
				rejected++
			default:
				t.Errorf("seed %d: Parse: %v; xmllint: %q\non %q", seed, err, fault, doc)
			}
		}
	}
	t.Logf("%d accepted, %d rejected", accepted, rejected)
	if accepted < rejected/20 || rejected < accepted/20 {
		t.Error("the damage is too one-sided to show anything")
	}
}
