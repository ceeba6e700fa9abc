package webhook

import (
	"bufio"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/message"
)

// examples returns the manual's code blocks in one language.
func examples(t *testing.T, language string) (blocks []string) {
	page, err := os.ReadFile("../../docs/webhooks.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, rest := range strings.Split(string(page), "```"+language+"\n")[1:] {
		block, _, _ := strings.Cut(rest, "```")
		blocks = append(blocks, block)
	}
	if len(blocks) == 0 {
		t.Fatalf("the manual has no %s example", language)
	}
	return blocks
}

func TestSettingsInTheManualOpen(t *testing.T) {
	dir, private := t.TempDir(), privateTLS(t)
	write := func(name string, text config.Secret) string {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
		return path
	}
	for name, text := range map[string]config.Secret{"token": "token", "ca.pem": private.CA, "cert.pem": private.Cert, "key.pem": private.Key} {
		write("secrets/"+name, text)
	}
	for _, example := range examples(t, "yaml") {
		path := write("kzhost.yaml", config.Secret("broker: {url: amqp://localhost}\ndedup: {store: memory}\n"+example))
		cfg, err := config.Load(path, []string{"WEBHOOK_SECRET=" + oldSecret, "NEW_SECRET=" + newSecret, "CLIENT_SECRET=secret", "PROXY_PASSWORD=secret"})
		if err != nil {
			t.Fatal(err)
		}
		for _, q := range cfg.Queues {
			open(t, *q.Webhook)
		}
	}
}

func TestReceiverInTheManualWorks(t *testing.T) {
	source := examples(t, "go")[0]
	binary := filepath.Join(t.TempDir(), "receiver")
	if err := os.WriteFile(binary+".go", []byte(source), 0o600); err != nil {
		t.Fatal(err)
	}
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-o", binary, binary+".go").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}

	receiver := exec.CommandContext(t.Context(), binary)
	receiver.Env = []string{"WEBHOOK_SECRET=" + newSecret, "PORT=0"}
	stdout, err := receiver.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := receiver.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = receiver.Wait() })
	lines := bufio.NewScanner(stdout)
	lines.Scan()
	url := config.Secret("http://" + strings.TrimPrefix(lines.Text(), "listening on ") + "/events")

	stranger := open(t, config.Webhook{URL: url, Secrets: []config.Secret{oldSecret}})
	expect(t, call(t, stranger, event()), message.Failed, "HTTP 401")

	w := open(t, config.Webhook{URL: url, Secrets: []config.Secret{newSecret}})
	poison := event()
	poison.Body = []byte("not JSON")
	expect(t, call(t, w, poison), message.Permanent, "HTTP 422")
	expect(t, call(t, w, event()), message.Done, "")
	if lines.Scan(); lines.Text() != `evt.user.registered id-1 "a@example.com"` {
		t.Errorf("the receiver printed %q", lines.Text())
	}
}
