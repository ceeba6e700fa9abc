package contract

import (
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/dlclark/regexp2/v2"
	"pgregory.net/rapid"
)

func TestRewrittenPatternsMatchAsInJavaScript(t *testing.T) {
	atom := rapid.SampledFrom(strings.Fields(`a é . \. \s \S \w \W \d \\ \\s \u00e9 \u{1F600} \ud83d\ude00 \cJ \0 \v \p{L} \] ` +
		`[] [^] [.] [\s] [^\s] [\S] [^\S\n] [\s\S] [\]a] [[] [\b] [a\-s] [\u00a0-\u00e9] (a|.) (?:\s|$)`))
	piece := rapid.Custom(func(t *rapid.T) string {
		return rapid.SampledFrom([]string{"", "", "", "^", `\b`, "|"}).Draw(t, "before") + atom.Draw(t, "atom") +
			rapid.SampledFrom([]string{"", "", "*", "+?", "{2}", "$"}).Draw(t, "after")
	})
	texts := rapid.SliceOfN(rapid.StringOfN(rapid.RuneFrom([]rune("as1é😀.\\[] -\n\r\v\b\x00\u0085\u00a0\u2028\ufeff")), 0, 4, -1), 30, 30)
	rapid.Check(t, func(t *rapid.T) {
		source := strings.Join(rapid.SliceOfN(piece, 1, 3).Draw(t, "pieces"), "")
		reference := regexp2.MustCompile(source, regexp2.ECMAScript|regexp2.Unicode)
		ours, err := compilePattern(source)
		if err != nil {
			t.Fatal(err)
		}
		for _, text := range texts.Draw(t, "texts") {
			if want, _ := reference.MatchString(text); ours.MatchString(text) != want {
				t.Fatalf("%s on %q: want %v", source, text, want)
			}
		}
	})
}

func TestEachCharacterIsASpaceOrIsNot(t *testing.T) {
	space, other := regexp.MustCompile("["+spaces+"]"), regexp.MustCompile("["+notSpaces+"]")
	for r := range rune(0x10001) {
		want := unicode.IsSpace(r) && r != 0x85 || r == 0xfeff
		if space.MatchString(string(r)) != want || other.MatchString(string(r)) == want {
			t.Errorf("%U", r)
		}
	}
}

func TestPatternsInRE2SyntaxKeepTheirMeaning(t *testing.T) {
	for source, text := range map[string]string{
		`^[[:alpha:].]+$`: "a.b", `^[]a.]+$`: "].a", `^\Q.\s\E$`: `.\s`, `(?s)^a.b$`: "a\nb", `(?i)^\x{e9}\z`: "É", `\A\p{Greek}$`: "α",
	} {
		p, err := compilePattern(source)
		must(t, err)
		if !p.MatchString(text) || p.MatchString(text+"!") {
			t.Errorf("%s on %q", source, text)
		}
	}
	for _, source := range []string{`(?!a)\p{Greek}`, `(?!a)\x{e9}`} { // without the u flag these would mean other text
		if _, err := compilePattern(source); err == nil {
			t.Errorf("%s compiles", source)
		}
	}
}

// Without the bounds, each of these takes from minutes to years.
func TestPatternsGetBoundedTimeOnAnyBody(t *testing.T) {
	const explosive = `"^(?=a)(a|aa|aaa)+\\1b"`
	as := func(n int) string { return `"` + strings.Repeat("a", n) + `"` }
	for name, c := range map[string][3]string{
		"one match":        {`{"pattern":` + explosive + `}`, as(80), "too long"},
		"under not":        {`{"not":{"pattern":` + explosive + `}}`, as(80), "too long"},
		"a name":           {`{"patternProperties":{` + explosive + `:false}}`, `{` + as(80) + `:1}`, "too long"},
		"many quick ones":  {`{"items":{"not":{"pattern":` + explosive + `}}}`, list(5000, func(int) string { return as(19) }), "too long"},
		"a wide pattern":   {`{"pattern":"` + strings.Repeat(`[ab]{1,1000}`, 10) + `c"}`, as(200_000), "too long"},
		"a deep one":       {`{"pattern":"^(?:(?!<script).)*$"}`, as(4 << 20), "too much memory"},
		"a regex as value": {`{"format":"regex"}`, as(maxRegexValue + 1), "valid regex"},
		"no backtracking":  {`{"pattern":"^(a+)+b"}`, as(80), "must match"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			wantError(t, only(t, c[0]).Check("e", 1, []byte(c[1])), c[2])
		})
	}
}

func TestABusyHostIsNotTheBodysFault(t *testing.T) {
	k := newChecker(only(t, `{"pattern":"^a"}`).All()[0].Schema)
	meter, stalls := k.root.Format.Validate, 5
	k.root.Format.Validate = func(value any) error {
		if stalls--; stalls >= 0 {
			k.matching.chargeSince(time.Now().Add(-time.Minute))
		}
		return meter(value)
	}
	must(t, k.validate("a", 1, 3))
	if stalls != -1 {
		t.Errorf("it was checked %d times", 5-stalls)
	}
}
