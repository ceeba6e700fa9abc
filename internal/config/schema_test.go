package config

import (
	"bytes"
	"encoding/json"
	"regexp"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v4"

	"github.com/kzhost/kzhost"
)

// editor returns what an editor that has the schema would say of a file.
func editor(t *testing.T) func(file string) error {
	t.Helper()
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(Schema(kzhost.ConfigurationManual)))
	if err != nil {
		t.Fatal(err)
	}
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("kzhost.schema.json", document); err != nil {
		t.Fatal(err)
	}
	compiled := compiler.MustCompile("kzhost.schema.json")
	statusKey := regexp.MustCompile(`\b(\d{3}):`) // JSON has only text for keys
	return func(file string) error {
		var value map[string]any
		if err := yaml.Unmarshal([]byte(statusKey.ReplaceAllString(file, `"$1":`)), &value); err != nil {
			t.Fatal(err)
		}
		return compiled.Validate(value)
	}
}

func TestTheSchemaAcceptsWhatLoadDoes(t *testing.T) {
	validate := editor(t)
	files := append(manualExamples(t), fullFile(t), "retry:\nlog: {level: '${LEVEL}'}\nqueues: [{name: q, concurrency: '${N}', bind: a}]")
	for _, file := range files {
		if err := validate(file); err != nil {
			t.Errorf("%s\n%v", file, err)
		}
	}
}

func TestTheSchemaCatchesSlips(t *testing.T) {
	validate := editor(t)
	for _, file := range []string{
		"queue: []", "retry: {max-tries: 1}", "retry: {max-attempts: 0}", "retry: {max: 30}", "log: {level: loud}",
		"queues: [{bind: a}]", "queues: {name: q}", "queues: [{name: q, pause: maybe}]",
		"queues: [{name: q, routes: [{match: a, webhook: {url: u, statuses: {409: ok}}}]}]",
	} {
		if validate(file) == nil {
			t.Errorf("accepted %s", file)
		}
	}
}

func TestTheSchemaExplainsEachSetting(t *testing.T) {
	var root schema
	if err := json.Unmarshal(Schema(kzhost.ConfigurationManual), &root); err != nil {
		t.Fatal(err)
	}
	queue := root.Properties["queues"].Items.Properties
	contains(t, queue["retry"].Properties["max-attempts"].Description, "Attempts before the dead-letter queue")
	contains(t, queue["routes"].Items.Properties["wasm"].Properties["memory"].Description, "The limit of one instance")
	equal(t, queue["concurrency"].Default, any(32.0))
	equal(t, queue["timeout"].Default, any("20s"))
}
