package test

import (
	"regexp"
	"strings"
	"testing"
)

// TestTutorialGivesWhatItShows takes every file, command and output from the page.
// Of the two ways to start kzhost it uses the second, on the shared servers,
// because `kzhost dev` would start a RabbitMQ of its own.
func TestTutorialGivesWhatItShows(t *testing.T) {
	t.Parallel()
	const tutorial, addressOnPage = "docs/tutorial.md", "127.0.0.1:8080"
	e := newReader(t, tutorial, 11)
	for name, language := range map[string]string{"kzhost.yaml": "yaml", "shipping.go": "go"} {
		e.writeFile(name, strings.ReplaceAll(examples(t, tutorial, language, 1)[0], addressOnPage, e.addr))
	}
	nextStep, nextOutput := oneByOne(e.steps[1:]), oneByOne(examples(t, tutorial, "text", 7))

	// A reader is slower than kzhost. The test is not, so it repeats a command that only reads.
	awaitOutput := func(read func() string) {
		t.Helper()
		var got string
		want := nextOutput()
		if !poll(patience, func() bool { got = read(); return hasLines(got, want) }) {
			t.Fatalf("the tutorial shows:\n%s\nbut the output is:\n%s", want, got)
		}
	}
	look := func() {
		t.Helper()
		step := nextStep()
		awaitOutput(func() string { return e.do(step) })
	}

	// Start, and publish.
	migrate, run, _ := strings.Cut(nextStep(), "\n")
	e.do(migrate)
	h := e.startHost(run)
	e.do(nextStep())
	eventually(t, "the handler is paused", func() bool { return strings.Contains(h.log.String(), "handler paused") })

	// Handle.
	e.do(nextStep())
	service := e.startProgram(nextStep())
	awaitOutput(service.log.String)
	look()

	// Fail.
	e.do(nextStep())
	awaitOutput(service.log.String)

	// Inspect: the status, the summary and the dead letter.
	look()
	look()
	look()

	// Replay.
	e.do(nextStep())
	awaitOutput(service.log.String)
	e.mustRun("status", "--strict")
}

// oneByOne returns a function that gives the next block at each call.
func oneByOne(blocks []string) func() string {
	return func() (block string) {
		block, blocks = blocks[0], blocks[1:]
		return block
	}
}

// hasLines reports whether output has the wanted lines in their order, whatever times they show.
func hasLines(output, want string) bool {
	times := regexp.MustCompile(statusTime)
	rest := "\n" + times.ReplaceAllString(output, "TIME")
	for line := range strings.Lines(times.ReplaceAllString(want, "TIME")) {
		_, after, found := strings.Cut(rest, "\n"+line)
		if !found {
			return false
		}
		rest = "\n" + after
	}
	return true
}
