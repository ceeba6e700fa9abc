package config

import (
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestVariablesWinOverTheFileAndReachQueues(t *testing.T) {
	c := mustLoad(t, base+"retry: {max-attempts: 2, max: 1m}\nqueues: [{name: a}, {name: b, retry: {max-attempts: 9}}]",
		"KZHOST_RETRY_MAX_ATTEMPTS=3", "KZHOST_RETRY_MAX_ATTEMPTS=4", "KZHOST_RETRY_MAX=", "KZHOST_ADMIN_LISTEN=false",
		"KZHOST_PRODUCER=${AS_IT_IS}", "KZHOST_PORT=tcp://10.0.0.1:80", "KZHOST_QUEUES=x", "KZHOST_BROKER=x", "odd")
	equal(t, []int{c.Queues[0].Retry.MaxAttempts, c.Queues[1].Retry.MaxAttempts}, []int{4, 9})
	equal(t, c.Queues[0].Retry.Max, time.Minute)
	equal(t, c.Admin.Listen, "")
	equal(t, c.Producer, "${AS_IT_IS}")
}

func TestAnOverriddenValueIsNotLookedAt(t *testing.T) {
	c := mustLoad(t, "broker:\n  url: [nonsense, '${UNSET}']\ndatabase:\n  url: ${file:absent}",
		"KZHOST_BROKER_URL=amqp://dev", "KZHOST_DATABASE_URL=postgres://dev")
	equal(t, c.Broker.URLs, []Secret{"amqp://dev"})
	equal(t, c.Database.URL, "postgres://dev")
}

func TestReferencesExpandInValuesOfEveryType(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "token", "line\n\r\n")
	c, err := Load(write(t, dir, "kzhost.yaml", base+`queues:
  - name: ${NAME}.${UNSET:-in}${EMPTY:-box}${EMPTY}
    concurrency: ${N}
    timeout: ${N}s
    pause: ${UNSET:-false}
    rate: ${UNSET:-}
    webhook: ${EMPTY:-}
    wasm:
      path: p
      config:
        token: ${file:token}
        sql: $1 $$ $${NAME}
        optional: ${UNSET:-}
`), []string{"NAME=old", "NAME=a=b", "EMPTY=", "N=3"})
	if err != nil {
		t.Fatal(err)
	}
	q := c.Queues[0]
	equal(t, q.Name, "a=b.inbox")
	equal(t, q.Concurrency, 3)
	equal(t, q.Timeout, 3*time.Second)
	equal(t, q.Pause, false)
	equal(t, q.Webhook, nil)
	equal(t, q.Wasm.Config, map[string]Secret{"token": "line\n", "sql": "$1 $$ ${NAME}"})
}

func TestAnEmptyVariableNeverTurnsSigningOff(t *testing.T) {
	contains(t, refusal(t, base+"queues: [{name: q, webhook: {url: 'http://h', secret: '${S}'}}]", "S="), "secret: is empty")
}

func TestABadReferenceSaysWhatToWrite(t *testing.T) {
	for written, want := range map[string]string{
		"${A":             "write ${NAME}, ${NAME:-default}",
		"${A:b}":          "write ${NAME}, ${NAME:-default}",
		"${A:-${B}}":      "cannot hold another",
		"${A}${B}":        "${A:-default}); the environment variable B is not set",
		"${file:nowhere}": `cannot read "nowhere": no such file`,
	} {
		contains(t, refusal(t, base+"producer: "+written), want)
	}
}

func TestAVariablesTextArrivesUnchanged(t *testing.T) {
	awkward := rapid.OneOf(rapid.String(), rapid.StringOf(rapid.RuneFrom([]rune("${}:-\n #'A"))))
	rapid.Check(t, func(rt *rapid.T) {
		want := awkward.Draw(rt, "text")
		c, err := load("kzhost.yaml", []byte(base+"queues: [{name: q, wasm: {path: p, config: {k: '${A}'}}}]"), []string{"A=" + want}, options{})
		if err != nil || c.Queues[0].Wasm.Config["k"].Reveal() != want {
			rt.Fatalf("changed or refused: %v", err)
		}
		if got, err := new(expander).expand(strings.ReplaceAll(want, "${", "$${")); got != want || err != nil {
			rt.Fatalf("escaped, it expands to %q, %v", got, err)
		}
	})
}

func TestASecretSavedOnWindowsIsTheSameSecret(t *testing.T) {
	dir := t.TempDir()
	for _, saved := range []string{"\ufeffp\r\n", "\xff\xfep\x00\r\x00\n\x00"} {
		write(t, dir, "secret", saved)
		c, err := Load(write(t, dir, "kzhost.yaml", base+"producer: ${file:secret}"), nil)
		if err != nil || c.Producer != "p" {
			t.Errorf("%q: got %+v, %v", saved, c, err)
		}
	}
}
