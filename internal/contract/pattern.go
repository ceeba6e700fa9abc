package contract

import (
	"errors"
	"io"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/dlclark/regexp2/v2"
	"github.com/dlclark/regexp2/v2/syntax"
	"github.com/santhosh-tekuri/jsonschema/v6"
)

const (
	// All the matches in one body may take this long, and so much more for each of its bytes.
	baseMatchTime    = 250 * time.Millisecond
	matchTimePerByte = time.Microsecond
	// maxBacktracking bounds the memory of one match, in machine words.
	maxBacktracking = 4 << 20
	// The linear engine is fastest on a whole string, but can be stopped only while it reads
	// a stream. So a text over unwatchedBytes is streamed, with a look at the clock now and then.
	unwatchedBytes = 1024
	runesPerLook   = 64
)

var (
	errTooSlow = errors.New("the body takes too long to match against its schema's patterns: simplify them, or shorten its strings")
	errTooDeep = errors.New("a string in the body takes too much memory to match against its pattern: simplify that, or shorten the string")
)

// pattern is a regular expression of ECMA-262, the dialect that JSON Schema names.
//
// Most patterns can be rewritten for Go's regexp, whose time is linear in the text.
// The rest, those with lookaround or backreferences above all, go to a backtracking
// engine, where a short text can take years. So each match is given a time limit.
type pattern struct {
	source       string
	linear       *regexp.Regexp // nil if the pattern needs backtracking
	backtrackers sync.Pool      // of *regexp2.Regexp, which holds its time limit and so cannot be shared
}

func compilePattern(source string) (jsonschema.Regexp, error) {
	p := &pattern{source: source}
	var err error
	if p.linear, err = regexp.Compile(ToRE2(source)); err == nil {
		return p, nil
	}
	// The standard asks for JavaScript's u flag. Without it, JavaScript forgives
	// more, such as \- or a lone brace, and generators copy such patterns as they are.
	dialect := regexp2.ECMAScript | regexp2.Unicode
	if !parses(source, dialect) && !needsUnicode.MatchString(source) {
		dialect = regexp2.ECMAScript
	}
	if _, err := regexp2.Compile(source, dialect); err != nil {
		return nil, err
	}
	p.backtrackers.New = func() any {
		return regexp2.MustCompile(source, dialect, regexp2.OptionMaxBacktrackingStackSize(maxBacktracking))
	}
	return p, nil
}

// needsUnicode finds the escapes that would be read as plain letters without the u flag.
var needsUnicode = regexp.MustCompile(`(^|[^\\])(\\\\)*\\([pPAZz]|[ux]\{)`)

func parses(source string, dialect regexp2.RegexOptions) bool {
	_, err := syntax.Parse(source, syntax.ParseOptions{RegexOptions: syntax.RegexOptions(dialect)})
	return err == nil
}

func (p *pattern) String() string { return p.source }

// MatchString serves the comparison of schemas, where each match has its own time.
func (p *pattern) MatchString(text string) bool {
	return timedPattern{p, new(allowanceFor(len(text)))}.MatchString(text)
}

// match fails with errTooSlow or errTooDeep.
func (p *pattern) match(text string, limit time.Duration) (bool, error) {
	switch {
	case p.linear == nil:
		re, _ := p.backtrackers.Get().(*regexp2.Regexp)
		defer p.backtrackers.Put(re)
		re.MatchTimeout = limit
		matched, err := re.MatchString(text)
		if errors.Is(err, regexp2.ErrMatchTimeout) {
			return false, errTooSlow
		} else if err != nil {
			return false, errTooDeep
		}
		return matched, nil
	case len(text) <= unwatchedBytes:
		return p.linear.MatchString(text), nil
	default:
		reader := &timedReader{text: strings.NewReader(text), deadline: time.Now().Add(limit)}
		if matched := p.linear.MatchReader(reader); !reader.late {
			return matched, nil
		}
		return false, errTooSlow
	}
}

// timedReader ends a text early at a deadline, which is the one way to stop Go's
// regexp. Its time is linear in the size of the pattern too, as in a{1,1000}b.
type timedReader struct {
	text     *strings.Reader
	deadline time.Time
	runes    int
	late     bool
}

func (r *timedReader) ReadRune() (rune, int, error) {
	if r.runes++; r.late || r.runes%runesPerLook == 0 && time.Now().After(r.deadline) {
		r.late = true
		return 0, 0, io.EOF
	}
	return r.text.ReadRune()
}

// allowance is the time that is left for matching.
type allowance time.Duration

func allowanceFor(bytes int) allowance {
	return allowance(baseMatchTime + time.Duration(bytes)*matchTimePerByte)
}

func (a *allowance) chargeSince(start time.Time) {
	if *a -= allowance(time.Since(start)); *a <= 0 {
		panic(errTooSlow)
	}
}

// timedPattern is a pattern that shares an allowance with others.
type timedPattern struct {
	*pattern
	left *allowance
}

// MatchString panics at a limit, for Stoppable to catch. Neither answer would
// do in its place: under "not", a pattern that fails lets the body pass.
func (t timedPattern) MatchString(text string) bool {
	start := time.Now()
	matched, err := t.match(text, time.Duration(*t.left))
	if err != nil {
		panic(err)
	}
	t.left.chargeSince(start)
	return matched
}

// What ECMA-262 means by \s, \S and the dot, as the insides of a character class.
// RE2 has only ASCII in \s, and only \n for the end of a line.
const (
	spaces    = `\p{Z}\v\x{feff}\s`
	notSpaces = `\x00-\x08\x0e-\x1f!-\x9f\xa1-\x{167f}\x{1681}-\x{1fff}\x{200b}-\x{2027}\x{202a}-\x{202e}` +
		`\x{2030}-\x{205e}\x{2060}-\x{2fff}\x{3001}-\x{fefe}\x{ff00}-\x{10ffff}`
	lineEnds = `\n\r\x{2028}\x{2029}`
)

const (
	// An escape. One for half a surrogate pair is left as a lone \u, which RE2 refuses.
	escapeSyntax = `\\u(?:[0-9a-cA-CefEF][[:xdigit:]]{3}|[dD][0-7][[:xdigit:]]{2}|\{[[:xdigit:]]+\})|\\.`
	// All but a class: RE2's quoted text, an escape or a dot.
	outsideSyntax = `(?s)\\Q.*?(?:\\E|$)|` + escapeSyntax + `|\.`
)

var (
	escapes = regexp.MustCompile(`(?s)` + escapeSyntax)
	// The parts to rewrite. In ECMA-262 the first ] ends a class; RE2 has []a] and [[:alpha:]].
	ecmaParts = regexp.MustCompile(outsideSyntax + `|\[(?:\\.|[^\]])*\]`)
	re2Parts  = regexp.MustCompile(outsideSyntax + `|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]])*\]`)
	dotAll    = regexp.MustCompile(`(^|[^\\])\(\?[imU]*s[imU-]*[:)]`)
)

// ToRE2 rewrites the parts of a pattern that Go's regexp would read otherwise than
// JavaScript does. What it has no words for stays, and fails to compile. What only it
// has, such as (?i) or (?P<name>…), stays too: Pydantic passes such patterns on.
func ToRE2(source string) string {
	parts := re2Parts
	if parses(source, regexp2.ECMAScript|regexp2.Unicode) {
		parts = ecmaParts
	}
	hasDotAll := dotAll.MatchString(source)
	return parts.ReplaceAllStringFunc(source, func(part string) string {
		switch {
		case part == "." && !hasDotAll:
			return "[^" + lineEnds + "]"
		case part == "[]":
			return `[^\d\D]`
		case part == "[^]":
			return `[\d\D]`
		case part == `\s`, part == `\S`:
			return "[" + escapeToRE2(part) + "]"
		case strings.HasPrefix(part, `\Q`):
			return part
		}
		return escapes.ReplaceAllStringFunc(part, escapeToRE2)
	})
}

func escapeToRE2(escape string) string {
	switch code, isCode := strings.CutPrefix(escape, `\u`); {
	case escape == `\s`:
		return spaces
	case escape == `\S`:
		return notSpaces
	case isCode && code != "":
		return `\x{` + strings.Trim(code, "{}") + `}`
	}
	return escape
}
