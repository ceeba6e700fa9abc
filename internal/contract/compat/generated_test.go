package compat

import (
	"encoding/json"
	"os"
	"os/exec"
	"testing"
)

func TestSchemasFromZodAndTypeBoxMeanWhatTheyDoThere(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("testdata/generators")))
	run := func(program string, args ...string) []byte {
		cmd := exec.CommandContext(t.Context(), program, args...)
		cmd.Dir, cmd.Stderr = dir, t.Output()
		out, err := cmd.Output()
		must(t, err)
		return out
	}
	run("npm", "ci", "--prefer-offline", "--no-audit", "--no-fund", "--no-update-notifier", "--ignore-scripts")
	var cases []struct {
		Name           string
		Schema         json.RawMessage
		Valid, Invalid []json.RawMessage
	}
	must(t, json.Unmarshal(run("node", "generate.js"), &cases))
	if len(cases) == 0 {
		t.Fatal("no schemas")
	}
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			set := only(t, string(c.Schema))
			for _, body := range c.Valid {
				if err := set.Check("e", 1, body); err != nil {
					t.Errorf("%s: %v", body, err)
				}
			}
			for _, body := range c.Invalid {
				if set.Check("e", 1, body) == nil {
					t.Errorf("%s passes %s", body, c.Schema)
				}
			}
			if found := succeeds(set, only(t, string(c.Schema))); found != nil {
				t.Errorf("it differs from itself: %v", found)
			}
		})
	}
}
